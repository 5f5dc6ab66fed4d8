import { failedForGood, type Step } from '../../delivery/step.js';
import { isThenable } from '../../support/maybe-promise.js';
import type { Endpoint } from '../endpoint/endpoint.js';

/** A duplicate is not handled again, but its kept result goes to the `@SendTo` address of the handler that it is for. */
export function chooseHandler(choose: NonNullable<Endpoint['choose']>): Step {
  return (next) => (delivery, attempt) => {
    let chosen: ReturnType<typeof choose>;
    try {
      chosen = choose(delivery);
    } catch (error) {
      return failedForGood(error);
    }
    return isThenable(chosen)
      ? (chosen as Promise<Endpoint>).then(() => next(delivery, attempt), failedForGood)
      : next(delivery, attempt);
  };
}
