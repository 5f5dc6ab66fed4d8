import type { Step } from '../../delivery/step.js';
import { isThenable } from '../../support/maybe-promise.js';
import type { Clock } from '../../support/time.js';

/** Tells a virtual clock when handlers run, so that it skips only the time in which everything waits. */
export function holdClock(clock: Clock): Step {
  return (next) => (delivery) => {
    const outcome = next(delivery);
    if (isThenable(outcome)) clock.hold?.(outcome);
    return outcome;
  };
}
