import type { Delivery, DeliverySource } from '../delivery.js';
import { REQUEUED, type Outcome, type Receive } from '../step.js';
import { isThenable, type MaybePromise } from '../../support/maybe-promise.js';
import type { HeldBytes } from './held-bytes.js';

/** The latest delivery of a key. */
interface Entry {
  source: DeliverySource;
  /** The pack that it is a member of. */
  pack?: Delivery;
  outcome: Promise<Outcome>;
  /** What the broker will be told. It differs from `outcome` where a pack has the last word. */
  settled: Promise<Outcome>;
}

/** Lets the deliveries of one key go one after another, retries and parking included. */
export class KeyOrder {
  private readonly last = new Map<string, Entry>();

  constructor(private readonly held?: HeldBytes) {}

  run(key: string, delivery: Delivery, next: Receive): MaybePromise<Outcome> {
    const before = this.last.get(key);
    const outcome = before ? this.follow(before, delivery, next) : next(delivery);
    const { source, findings } = delivery;
    const { pack, end } = findings.member ?? {};
    if (!isThenable(outcome) && !pack) return outcome;
    const own = Promise.resolve(outcome);
    // An earlier pack may yet go back whole. This one must then go back too, or the key would end on the older message.
    const followsPack =
      before?.source === source && before.settled !== before.outcome && (!pack || pack !== before.pack);
    const result = followsPack
      ? own.then((it) => before.settled.then(({ kind }) => (kind === 'requeued' ? REQUEUED : it)))
      : own;
    const entry = { source, pack, outcome: own, settled: end?.promise ?? result };
    this.last.set(key, entry);
    void entry.settled.then(() => this.last.get(key) === entry && this.last.delete(key));
    return result;
  }

  private follow({ source, outcome }: Entry, delivery: Delivery, next: Receive): Promise<Outcome> {
    const release = this.held?.hold(delivery);
    // The handler of a lost delivery may still be running, and may never end.
    const ended = source === delivery.source ? outcome : Promise.race([outcome, source.graceEnded]);
    return ended.then((before) => {
      // Once a delivery has been handed back, no later one may run before it.
      const own = before?.kind === 'requeued' && source === delivery.source ? REQUEUED : next(delivery);
      release?.();
      return own;
    });
  }
}
