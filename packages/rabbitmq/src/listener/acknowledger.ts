import { setImmediate } from 'node:timers';
import type { DriverChannel } from '../connection/driver.js';
import { Timer } from '../support/timer.js';
import type { Clock } from '../support/time.js';

const LONGEST_WAIT = 10;

/** Acks many at a time: cumulatively as far as nothing is unfinished, and singly beyond that. */
export class Acknowledger {
  /** Every tag up to this one is settled. */
  private floor = 0;
  /** Tags above the floor that the broker has been told of. */
  private readonly settledAhead = new Set<number>();
  private readonly nearlyFinished = new Set<number>();
  private finished: number[] = [];
  private readonly timer: Timer;
  private urgent = false;

  constructor(
    private readonly channel: Pick<DriverChannel, 'ack' | 'reject'>,
    private readonly prefetch: number,
    clock: Clock,
  ) {
    this.timer = new Timer(clock, () => this.flush());
  }

  /**
   * Each ack is a disk write to a quorum queue, so acks gather for a moment. They hurry only if the broker is short
   * of room, and few of the `unfinished` deliveries are `queued` for a busy listener.
   */
  ack(tag: number, unfinished: number, queued = 0): void {
    this.nearlyFinished.delete(tag);
    const held = this.finished.push(tag) + unfinished;
    if (this.urgent) return;
    this.urgent = 2 * held >= this.prefetch && 4 * queued < this.prefetch;
    if (this.urgent) setImmediate(() => this.makeRoom());
    else if (!this.timer.isSet) this.timer.set(LONGEST_WAIT);
  }

  reject(tag: number, requeue: boolean): void {
    this.channel.reject(tag, requeue);
    this.settledAhead.add(tag);
  }

  /** Acks behind this tag wait a moment for it, since single acks cost the broker far more. */
  expectSoon(tag: number): void {
    this.nearlyFinished.add(tag);
  }

  flush(): void {
    this.ackUpToGap();
    for (const tag of this.finished) {
      this.channel.ack(tag, false);
      this.settledAhead.add(tag);
    }
    this.finished = [];
    this.nearlyFinished.clear();
    this.timer.set(Infinity);
  }

  private makeRoom(): void {
    this.urgent = false;
    const { floor } = this;
    this.ackUpToGap();
    if (!this.nearlyFinished.has(this.floor + 1)) return this.flush();
    if (!this.timer.isSet || this.floor > floor) this.timer.set(LONGEST_WAIT);
  }

  private ackUpToGap(): void {
    const tags = this.finished.sort((a, b) => a - b);
    let covered = 0;
    for (;;) {
      if (tags[covered] === this.floor + 1) covered++;
      else if (!this.settledAhead.delete(this.floor + 1)) break;
      this.floor++;
    }
    // The tag that a cumulative ack names must itself be unsettled, so it is not simply the floor.
    if (covered > 0) this.channel.ack(tags[covered - 1] as number, true);
    this.finished = tags.slice(covered);
  }
}
