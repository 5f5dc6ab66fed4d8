import type { DriverChannel } from '../connection/driver.js';
import { deferred, type Deferred } from '../support/maybe-promise.js';
import { backoff, endsWithin, systemClock } from '../support/time.js';

const SHORTEST_LIFE = 1000;
const DRAIN_TIMEOUT = 1000;

export interface SharedChannelOwner {
  closing: AbortSignal;
  open(): Promise<DriverChannel>;
  whenDoneWith(channel: DriverChannel): Promise<void>;
  /** It is worth asking for the channel again. */
  ready(): void;
  /** What was unanswered on it will never be answered. */
  lost(refusal: Error | undefined): void;
}

/**
 * The channel that trusted sends share. One that has nacked is replaced, because RabbitMQ 3.10 goes on nacking
 * for good on a channel that first met a queue while its leader was away.
 */
export class SharedChannel {
  private channel?: DriverChannel;
  private openedAt = 0;
  private changing = false;
  private nacked = false;
  private unanswered = 0;
  private drained?: Deferred<void>;

  constructor(private readonly owner: SharedChannelOwner) {}

  /** The channel, if it can be written to now. Otherwise the owner hears `ready` later. */
  get(): DriverChannel | undefined {
    if (this.changing) return undefined;
    const { channel } = this;
    if (channel && !(this.nacked && performance.now() - this.openedAt >= SHORTEST_LIFE)) return channel;
    void this.change(channel ? this.retire(channel) : this.open());
    return undefined;
  }

  written(): void {
    this.unanswered++;
  }

  answered(nack: unknown): void {
    if (nack) this.nacked = true;
    if (--this.unanswered === 0) this.drained?.resolve();
  }

  private async change(work: Promise<void>): Promise<void> {
    this.changing = true;
    await work;
    this.changing = false;
    this.owner.ready();
  }

  private async open(): Promise<void> {
    try {
      const channel = await this.owner.open();
      if (channel.closed) return;
      channel.onClose((refusal) => this.closed(channel, refusal));
      this.channel = channel;
      this.openedAt = performance.now();
      this.nacked = false;
      this.unanswered = 0;
    } catch {
      await systemClock.sleep(backoff(1), this.owner.closing);
    }
  }

  /** Only once all on it is answered, or sends on the next channel could overtake. */
  private async retire(channel: DriverChannel): Promise<void> {
    if (this.unanswered > 0) await endsWithin(DRAIN_TIMEOUT, (this.drained = deferred()).promise);
    this.openedAt = performance.now();
    if (this.unanswered > 0) return;
    this.channel = undefined;
    void this.owner.whenDoneWith(channel).then(() => channel.close());
  }

  private closed(channel: DriverChannel, refusal: Error | undefined): void {
    if (this.channel !== channel) return;
    this.channel = undefined;
    this.drained?.resolve();
    this.owner.lost(refusal);
  }
}
