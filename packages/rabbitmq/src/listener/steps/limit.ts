import type { Delivery } from '../../delivery/delivery.js';
import { RETURNED, type Outcome, type Step } from '../../delivery/step.js';
import { andThen, type MaybePromise } from '../../support/maybe-promise.js';
import { Semaphore } from '../../support/semaphore.js';

/** Runs at most `concurrency` deliveries at once, and starts none after the listener has begun to stop. */
export function limit(concurrency: number): Step {
  const slots = new Semaphore(concurrency);
  const release = (outcome: Outcome): Outcome => {
    slots.release();
    return outcome;
  };
  return (next) => {
    const run = (delivery: Delivery): MaybePromise<Outcome> =>
      andThen(mayStart(delivery) ? next(delivery) : RETURNED, release);
    return (delivery) => slots.acquire()?.then(() => run(delivery)) ?? run(delivery);
  };
}

/** A pack goes back whole, so one that has begun is finished, to spare its members a second run. */
function mayStart({ source, pack }: Delivery): boolean {
  if (!source.accepting) return !!pack?.begun && !source.lost.aborted;
  if (pack) pack.begun = true;
  return true;
}
