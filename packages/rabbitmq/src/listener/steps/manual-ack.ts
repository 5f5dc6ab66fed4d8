import {
  DONE,
  failed,
  failedForGood,
  REQUEUED,
  type Attempt,
  type Outcome,
  type Step,
} from '../../delivery/step.js';
import { onAbort } from '../../support/abort.js';
import { deferred } from '../../support/maybe-promise.js';

/** Takes the outcome from the handler's first call of ack, nack or reject, or from a failure before that. */
export const awaitManualAck: Step = (next) => async (delivery, attempt) => {
  const { source } = delivery;
  const { promise, resolve: settle } = deferred<Outcome>();
  const call = deferred<Outcome>();
  const stopWatching = onAbort(source.lost, () => settle(call.promise.then(() => REQUEUED)));
  const manualAck: Attempt['manualAck'] = {
    // The reply to a request is still what the handler returns.
    ack: () => settle(delivery.isRequest ? call.promise : DONE),
    nack: (error = new Error('The handler called nack().')) => settle(failed(error)),
    reject: (error = new Error('The handler called reject().')) => settle(failedForGood(error)),
  };
  attempt.permit?.holdFor(call.promise);
  call.resolve(next(delivery, { ...attempt, manualAck }));
  source.finishBeforeClose(call.promise.then((outcome) => outcome.kind === 'done' || settle(outcome)));
  try {
    return await promise;
  } finally {
    stopWatching();
  }
};
