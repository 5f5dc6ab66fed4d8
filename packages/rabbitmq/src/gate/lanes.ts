import type { Delivery, DeliverySource } from '../delivery/delivery.js';
import { RETURNED, type Outcome, type Receive } from '../delivery/step.js';
import { isThenable, type MaybePromise } from '../support/maybe-promise.js';

/** About what a delivery that waits costs beside its body. */
const OVERHEAD_BYTES = 2048;

/** Lets the deliveries of one key go one after another, retries and parking included. */
export class Lanes {
  private held = { bytes: 0 };
  private readonly last = new Map<string, { source: DeliverySource; outcome: Promise<Outcome> }>();

  constructor(private readonly shortened: () => void) {}

  /** What the deliveries that wait for their key hold. */
  get bytes(): number {
    return this.held.bytes;
  }

  /** For a new consumer. The last one's deliveries may wait for ever, behind a handler that hangs. */
  countAfresh(): void {
    this.held = { bytes: 0 };
  }

  run(key: string, delivery: Delivery, next: Receive): MaybePromise<Outcome> {
    const before = this.last.get(key);
    const outcome = before ? this.follow(before, delivery, next) : next(delivery);
    if (!isThenable(outcome)) return outcome;
    const entry = { source: delivery.source, outcome: outcome as Promise<Outcome> };
    this.last.set(key, entry);
    void entry.outcome.then(() => this.last.get(key) === entry && this.last.delete(key));
    return outcome;
  }

  private follow(
    { source, outcome }: { source: DeliverySource; outcome: Promise<Outcome> },
    delivery: Delivery,
    next: Receive,
  ): Promise<Outcome> {
    const bytes = delivery.content.body.length + OVERHEAD_BYTES;
    const { held } = this;
    held.bytes += bytes;
    // The handler of a lost delivery may still be running, and may never end.
    const ended = source === delivery.source ? outcome : Promise.race([outcome, source.writtenOff]);
    return ended.then((before) => {
      held.bytes -= bytes;
      // Once a delivery has been handed back, no later one may run before it.
      const own = before?.kind === 'returned' && source === delivery.source ? RETURNED : next(delivery);
      this.shortened();
      return own;
    });
  }
}
