import { failed, failedForGood, type Outcome, type Step } from '../../delivery/step.js';
import { onAbort } from '../../support/abort.js';
import { RabbitError } from '../../support/errors.js';
import { isThenable } from '../../support/maybe-promise.js';
import { endsWithin } from '../../support/time.js';

const SHORTEST_GRACE = 5000;

/** Signals a call that takes too long, and fails it once it has ended, so that no retry runs beside it. */
export function limitTime(timeout: number): Step {
  const grace = Math.max(timeout, SHORTEST_GRACE);
  const tooLate = (text: string): RabbitError =>
    new RabbitError('HANDLER_TIMEOUT', `The handler took more than its timeout of ${timeout} ms${text}.`);

  return (next) => async (delivery, attempt) => {
    const { lost } = delivery.source;
    const call = new AbortController();
    const running = next(delivery, { ...attempt, signal: call.signal });
    if (!isThenable(running)) return running;

    // Not AbortSignal.any: on Node 20 the long-lived signal would keep a record of every call.
    const stopWatching = onAbort(lost, () => call.abort(lost.reason));
    try {
      if (await endsWithin(timeout, running as Promise<Outcome>)) return await running;
      call.abort(tooLate(''));
      // A late success fails too: the handler may have returned early because of the signal.
      if (await endsWithin(grace, running as Promise<Outcome>)) return failed(tooLate(''));
      return failedForGood(tooLate(`, and was still running ${grace} ms after context.signal aborted`));
    } finally {
      stopWatching();
    }
  };
}
