import { DONE, failed, failedForGood, RETURNED, type Outcome, type Step } from '../../delivery/step.js';
import { onAbort } from '../../support/abort.js';
import { deferred } from '../../support/maybe-promise.js';

/** Takes the outcome from the handler's first call of ack, nack or reject, or from a failure before that. */
export function awaitManualAck(): Step {
  return (next) => async (delivery) => {
    const { source } = delivery;
    const { promise, resolve: settle } = deferred<Outcome>();
    const stopWatching = onAbort(source.lost, () => settle(RETURNED));
    const call = deferred<Outcome>();
    delivery.manualAck = {
      // The reply to a request is still what the handler returns.
      ack: () => settle(delivery.isRequest ? call.promise : DONE),
      nack: (error = new Error('The handler called nack().')) => settle(failed(error)),
      reject: (error = new Error('The handler called reject().')) => settle(failedForGood(error)),
    };
    call.resolve(next(delivery));
    source.outlast(call.promise.then((outcome) => outcome.kind === 'done' || settle(outcome)));
    try {
      return await promise;
    } finally {
      stopWatching();
    }
  };
}
