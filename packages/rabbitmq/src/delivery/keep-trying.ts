import { backoff, systemClock } from '../support/time.js';
import type { Delivery } from './delivery.js';
import type { ListenerState } from './listener-state.js';
import { REQUEUED, type Outcome } from './step.js';

/** What stands in a delivery's way for now. */
export interface Obstacle {
  kind: 'obstacle';
  /** Given if a person should know. The listener is impaired for as long as it lasts. */
  reason?: string;
}

export const obstacle = (reason?: string): Obstacle => ({ kind: 'obstacle', reason });

/** Holds a delivery and repeats `work`, paced, until it has an outcome or the listener stops. */
export async function keepTrying(
  delivery: Delivery,
  state: ListenerState,
  work: () => Promise<Outcome | Obstacle>,
  first = work(),
): Promise<Outcome> {
  let result = await first;
  // Most obstacles pass within milliseconds, so the first waits are short.
  for (let failures = -2; result.kind === 'obstacle'; failures++) {
    if (result.reason) state.raise(delivery, { state: 'impaired', reason: result.reason });
    else state.clear(delivery);
    await systemClock.sleep(backoff(failures), delivery.source.closing);
    result = delivery.source.accepting ? await work() : REQUEUED;
  }
  state.clear(delivery);
  return result;
}
