import type { Delivery } from '../delivery/delivery.js';
import type { Failure, Reporter } from '../delivery/reporter.js';
import {
  DONE,
  REQUEUED,
  type Attempt,
  type Failed,
  type Handle,
  type Outcome,
  type Permit,
  type Receive,
} from '../delivery/step.js';
import type { Gate } from '../delivery/gate/gate.js';
import { onAbort } from '../support/abort.js';
import { isRabbitError } from '../support/errors.js';
import { andThen, deferred, isThenable, type MaybePromise } from '../support/maybe-promise.js';
import type { Clock } from '../support/time.js';
import { advised, type AdviceFunction } from './advice.js';
import type { BlockingMessages, Retrying } from './blocking-messages.js';
import type { WaitInBroker } from './broker-wait.js';
import { isWorthRetrying, waitAfter, type RetryPolicy } from './policy.js';
import { isRejection } from './recoverers.js';
import type { Recover } from './recovery.js';
import { askedWait, roundedWait } from './retry-after.js';

interface RetryParts {
  policy: RetryPolicy;
  /** A caller is told of a failure at once, unless the listener itself asked for retries. */
  retriesRequests: boolean;
  advice: readonly AdviceFunction[];
  gate: Gate;
  waitInBroker?: WaitInBroker;
  /** Given if the listener is ordered. */
  blockingMessages?: BlockingMessages;
  recover: Recover;
  reporter: Reporter;
  clock: Clock;
}

/** The delivery stays in the process, and after `wait` asks the gate for attempt `next`. */
interface Again {
  kind: 'again';
  failure: Failure;
  next: number;
  wait: number;
}

type Conclusion = Outcome | Again;

/** Makes attempts at a delivery, each with the gate's permit, until it is done or given to the recoverer. No failure gets past it. */
export function retry(parts: RetryParts, next: Handle): Receive {
  const { policy, retriesRequests, advice, gate, waitInBroker, blockingMessages, recover, reporter, clock } =
    parts;

  function admit<T>(
    delivery: Delivery,
    number: number,
    then: (it: Conclusion) => MaybePromise<T>,
    withdrawn?: AbortSignal,
  ): MaybePromise<T | Outcome> {
    const isRepeat = withdrawn !== undefined;
    const run = (permit?: Permit): MaybePromise<T> => {
      const attempt: Attempt = { number, signal: delivery.source.lost, permit };
      if (advice.length === 0)
        return andThen(next(delivery, attempt), (it) =>
          leave(conclude(delivery, attempt, it, isRepeat), attempt, then),
        );
      const concluded = (outcome: Outcome): MaybePromise<Conclusion> =>
        conclude(delivery, attempt, outcome, isRepeat);
      return leave(
        advised(advice, delivery.context(attempt), () => next(delivery, attempt), concluded),
        attempt,
        then,
      );
    };
    const { fault, suspicion } = delivery.findings;
    // It will not reach the handler, so it need not wait for a slot.
    if (fault) return run();
    return gate.admit(
      { delivery, hasFailed: number > 1 || isRepeat, alone: !!suspicion?.crashes, withdrawn },
      run,
    );
  }

  function conclude(
    delivery: Delivery,
    attempt: Attempt,
    outcome: Outcome,
    isRepeat: boolean,
  ): MaybePromise<Conclusion> {
    if (outcome.kind === 'failed') return afterFailure(delivery, attempt.number, outcome, isRepeat);
    if (outcome.kind === 'done' && attempt.permit?.used) gate.succeeded();
    return outcome;
  }

  async function afterFailure(
    delivery: Delivery,
    attempt: number,
    { error, final }: Failed,
    isRepeat: boolean,
  ): Promise<Conclusion> {
    const { source, isRequest } = delivery;
    const failure = { delivery, attempt, error };
    // After a loss the broker has the delivery back already, so a copy would be a second one.
    if (source.lost.aborted || isStop(error, source.stopping)) return REQUEUED;
    // A call that is still running cannot be repeated, but a dependency that hangs must not park the whole backlog.
    if (final && !isRequest && isRabbitError(error, 'HANDLER_TIMEOUT')) gate.failed(attempt === 1, error);
    if (final || isRejection(error) || (isRequest && !retriesRequests)) return recover(failure);

    const asked = askedWait(error);
    if (asked !== undefined) return again(failure, attempt, waitInBroker ? roundedWait(asked) : asked);
    if (!isWorthRetrying(policy, error)) return recover(failure);
    // A message that reopens the breaker uses an attempt, or a bad one could do so after every success.
    const mayWait = !isRepeat || gate.isPaused;
    if (!isRequest && gate.failed(attempt === 1, error) && mayWait) {
      reporter.failed(failure, 'and waits for the circuit breaker with no attempt used');
      return { kind: 'again', failure, next: attempt, wait: 0 };
    }
    return attempt < policy.maxAttempts
      ? again(failure, attempt + 1, waitAfter(policy, attempt))
      : recover(failure);
  }

  async function again(failure: Failure, next: number, wait: number): Promise<Conclusion> {
    reporter.retrying(failure, wait);
    return (await waitInBroker?.(failure.delivery, next - 1, wait))
      ? DONE
      : { kind: 'again', failure, next, wait };
  }

  async function repeat(first: Again): Promise<Outcome> {
    const { delivery } = first.failure;
    const retrying: Retrying = { latest: first.failure, giveUp: new AbortController(), end: deferred() };
    const { signal: givenUp } = retrying.giveUp;
    const interrupt = new AbortController();
    const stopWatching = onAbort(delivery.source.closing, () => interrupt.abort());
    onAbort(givenUp, () => {
      interrupt.abort();
      gate.review();
    });

    let conclusion: Conclusion = first;
    while (conclusion.kind === 'again') {
      retrying.latest = conclusion.failure;
      blockingMessages?.failed(retrying);
      if (conclusion.wait > 0 && delivery.source.accepting) {
        const release = gate.held.hold(delivery);
        await clock.sleep(conclusion.wait, interrupt.signal);
        release();
      }
      const goesOn: boolean = delivery.source.accepting && !givenUp.aborted;
      conclusion = goesOn ? await admit(delivery, conclusion.next, (it) => it, givenUp) : REQUEUED;
    }
    stopWatching();
    const parks = givenUp.aborted && conclusion.kind === 'requeued' && !delivery.source.lost.aborted;
    const outcome = parks ? await recover(retrying.latest) : conclusion;
    retrying.end.resolve(parks && outcome.kind !== 'requeued');
    return outcome;
  }

  const untilEnd = (conclusion: Conclusion): MaybePromise<Outcome> =>
    conclusion.kind === 'again' ? repeat(conclusion) : conclusion;
  return (delivery) => admit(delivery, delivery.history.failures + 1, untilEnd);
}

/** Gives the permit back once the attempt is concluded. */
function leave<T>(
  conclusion: MaybePromise<Conclusion>,
  attempt: Attempt,
  then: (it: Conclusion) => MaybePromise<T>,
): MaybePromise<T> {
  if (isThenable(conclusion))
    return (conclusion as Promise<Conclusion>).then((it) => leave(it, attempt, then));
  attempt.permit?.leave();
  return then(conclusion);
}

/** Node's own functions throw an `AbortError` with the signal's reason as its cause. */
export function isStop(error: unknown, stopping: AbortSignal): boolean {
  return (
    stopping.aborted && (error === stopping.reason || (error as Error | undefined)?.cause === stopping.reason)
  );
}
