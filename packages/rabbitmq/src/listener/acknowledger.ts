import type { DriverChannel } from '../connection/driver.js';

/** Acks once a turn: cumulatively as far as nothing is unfinished, and singly beyond that. */
export class Acknowledger {
  /** Every tag up to this one is settled. */
  private floor = 0;
  /** Tags above the floor that the broker has been told of. */
  private readonly settledAhead = new Set<number>();
  private finished: number[] = [];

  constructor(private readonly channel: Pick<DriverChannel, 'ack' | 'reject'>) {}

  ack(tag: number): void {
    if (this.finished.push(tag) === 1) setImmediate(() => this.flush());
  }

  reject(tag: number, requeue: boolean): void {
    this.channel.reject(tag, requeue);
    this.settledAhead.add(tag);
  }

  flush(): void {
    const tags = this.finished.sort((a, b) => a - b);
    this.finished = [];
    let covered = 0;
    for (;;) {
      if (tags[covered] === this.floor + 1) covered++;
      else if (!this.settledAhead.delete(this.floor + 1)) break;
      this.floor++;
    }
    // The tag that a cumulative ack names must itself be unsettled, so it is not simply the floor.
    if (covered > 0) this.channel.ack(tags[covered - 1] as number, true);
    for (const tag of tags.slice(covered)) {
      this.channel.ack(tag, false);
      this.settledAhead.add(tag);
    }
  }
}
