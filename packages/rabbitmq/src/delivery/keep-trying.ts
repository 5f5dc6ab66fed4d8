import { backoff, systemClock } from '../support/time.js';
import type { Delivery } from './delivery.js';
import type { Reporter } from './reporter.js';
import { RETURNED, type Outcome } from './step.js';

/** Holds a delivery and repeats `attempt`, paced, until it has an outcome or the listener stops. */
export async function keepTrying(
  delivery: Delivery,
  reporter: Reporter,
  attempt: () => Promise<Outcome | undefined>,
): Promise<Outcome> {
  let outcome = await attempt();
  // Most obstacles pass within milliseconds, so the first waits are short.
  for (let failures = -2; !outcome; failures++) {
    await systemClock.sleep(backoff(failures), delivery.source.stopping);
    outcome = delivery.source.accepting ? await attempt() : RETURNED;
  }
  reporter.movedOn(delivery);
  return outcome;
}
