import type { Delivery } from '../delivery/delivery.js';
import type { Reporter } from '../delivery/reporter.js';
import { DONE, RETURNED, type Failed, type Handle, type Outcome, type Step } from '../delivery/step.js';
import { andThen } from '../support/maybe-promise.js';
import type { Clock } from '../support/time.js';
import { isWorthRetrying, waitAfter, type RetryPolicy } from './policy.js';
import { isRejection } from './recoverers.js';
import type { Recover } from './recovery.js';

export interface RetryParts {
  policy: RetryPolicy;
  /** A caller is told of a failure at once, unless the listener itself asked for retries. */
  retriesRequests: boolean;
  /** Says whether the broker now holds a copy that will come back after `wait`. */
  waitInBroker?: (delivery: Delivery, wait: number) => Promise<boolean>;
  recover: Recover;
  reporter: Reporter;
  clock: Clock;
}

/** Tries a failed delivery again, and hands it to the recoverer at last. No failure gets past this step. */
export function retry({ policy, retriesRequests, waitInBroker, recover, reporter, clock }: RetryParts): Step {
  const mayRetry = (delivery: Delivery, { error, final }: Failed): boolean =>
    !final &&
    !isRejection(error) &&
    delivery.attempt < policy.maxAttempts &&
    (retriesRequests || !delivery.isRequest) &&
    isWorthRetrying(policy, error);

  async function afterFailure(next: Handle, delivery: Delivery, outcome: Outcome): Promise<Outcome> {
    const { source } = delivery;
    while (outcome.kind === 'failed') {
      // The broker has the delivery back already, so a copy would be a second one.
      if (source.lost.aborted) return RETURNED;
      if (!mayRetry(delivery, outcome)) return recover(delivery, outcome.error);

      const wait = waitAfter(policy, delivery.attempt);
      reporter.retrying(delivery, outcome.error, wait);
      if (await waitInBroker?.(delivery, wait)) return DONE;
      await clock.sleep(wait, source.stopping);
      if (!source.accepting) return RETURNED;
      delivery.attempt++;
      outcome = await next(delivery);
    }
    return outcome;
  }

  return (next) => (delivery) =>
    andThen(next(delivery), (outcome) =>
      outcome.kind === 'failed' ? afterFailure(next, delivery, outcome) : outcome,
    );
}
