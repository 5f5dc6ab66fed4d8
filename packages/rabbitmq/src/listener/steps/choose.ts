import { afterCheck, type Step } from '../../delivery/step.js';
import type { Endpoint } from '../endpoint/endpoint.js';

/** A duplicate is not handled again, but its kept result goes to the `@SendTo` address of the handler that it is for. */
export function chooseHandler(choose: NonNullable<Endpoint['choose']>): Step {
  return (next) => (delivery, attempt) =>
    afterCheck(
      () => choose(delivery),
      () => next(delivery, attempt),
    );
}
