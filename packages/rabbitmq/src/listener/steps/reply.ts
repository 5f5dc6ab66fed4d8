import type { Delivery } from '../../delivery/delivery.js';
import { keepTrying, obstacle, type Obstacle } from '../../delivery/keep-trying.js';
import type { ListenerState } from '../../delivery/listener-state.js';
import type { Reporter } from '../../delivery/reporter.js';
import { DONE, failed, failedForGood, type Outcome, type Step } from '../../delivery/step.js';
import { Header } from '../../message/headers.js';
import { withHeaders, type Message } from '../../message/message.js';
import { leadsNowhere } from '../../admin/helper-queue.js';
import type { Recover } from '../../retry/recovery.js';
import { isRabbitError, messageOf } from '../../support/errors.js';
import { andThen, ignore, type MaybePromise } from '../../support/maybe-promise.js';
import { errorText } from '../../support/trace.js';
import type { Replier } from './replier.js';

/** Sends a result on, confirmed before the ack. Drops a request whose caller has stopped waiting. */
export function sendResult(
  replier: Replier,
  hasSendTo: boolean,
  state: ListenerState,
  reporter: Reporter,
): Step {
  function send(delivery: Delivery, reply: Message): MaybePromise<Outcome> {
    try {
      return (
        replier.send(delivery, reply)?.then(
          () => DONE,
          (error) => keepSending(delivery, reply, error),
        ) ?? DONE
      );
    } catch (error) {
      return failed(error);
    }
  }

  /** The handler's work is done, so a broker that is away or blocking is waited for. */
  function keepSending(delivery: Delivery, reply: Message, firstError: unknown): Promise<Outcome> {
    const judge = (error: unknown): Outcome | Obstacle => {
      const waits = isRabbitError(error, 'PUBLISH_TIMEOUT', 'BUFFER_FULL');
      if (delivery.isRequest && (leadsNowhere(error) || (waits && hasExpired(delivery)))) {
        reporter.note(delivery, `was handled, but its caller has gone. ${messageOf(error)}`);
        return DONE;
      }
      return waits ? obstacle(`a handler's result cannot be sent. ${messageOf(error)}`) : failed(error);
    };
    const again = async (): Promise<void> => replier.send(delivery, reply);
    return keepTrying(
      delivery,
      state,
      () => again().then(() => DONE, judge),
      Promise.resolve(judge(firstError)),
    );
  }

  return (next) => (delivery, attempt) => {
    const { isRequest, message } = delivery;
    if (!isRequest && message.properties.headers?.[Header.mqttResponseTopic] !== undefined) {
      reporter.note(delivery, 'is an MQTT request, which is handled but gets no reply.');
    }
    if (!isRequest && !hasSendTo) return next(delivery, attempt);
    if (isRequest && hasExpired(delivery)) {
      reporter.note(delivery, "was dropped: its caller's deadline has passed, by this host's clock.");
      if (deadlineOf(delivery) !== undefined) tellExpired(replier, delivery).catch(ignore);
      return DONE;
    }
    return andThen(next(delivery, attempt), (outcome) =>
      outcome.kind === 'done' && outcome.reply ? send(delivery, outcome.reply) : outcome,
    );
  };
}

/** Makes a message of the result while a failure to do so can still undo the handler's transaction. */
export function encodeResult(replier: Replier, hasSendTo: boolean): Step {
  const encode = (delivery: Delivery, outcome: Outcome): Outcome => {
    if (outcome.kind !== 'done') return outcome;
    try {
      return { kind: 'done', reply: replier.encodeResult(delivery, outcome.result) };
    } catch (error) {
      return failedForGood(error);
    }
  };
  return (next) => (delivery, attempt) =>
    delivery.isRequest || hasSendTo
      ? andThen(next(delivery, attempt), (outcome) => encode(delivery, outcome))
      : next(delivery, attempt);
}

/** Telling the caller settles a failed request. Otherwise it is parked, unless the caller has stopped waiting. */
export function answerFailures(replier: Replier, reporter: Reporter, recover: Recover): Recover {
  return async (failure) => {
    const { delivery, error } = failure;
    if (!delivery.isRequest) return recover(failure);
    try {
      await replier.send(delivery, replier.encode(delivery, { error: errorText(error) }));
      reporter.failed(failure, 'and told its caller');
    } catch {
      if (!hasExpired(delivery)) return recover(failure);
      reporter.failed(failure, 'after its caller had stopped waiting');
    }
    return DONE;
  };
}

/** The caller may still be waiting, if this host's clock is ahead. */
async function tellExpired(replier: Replier, delivery: Delivery): Promise<void> {
  const error =
    "The request was dropped: its deadline had passed by the listener's clock. Synchronize the hosts' clocks.";
  await replier.send(delivery, withHeaders(replier.encode(delivery, { error }), { [Header.expired]: true }));
}

const deadlineOf = ({ message }: Delivery): unknown => message.properties.headers?.[Header.deadline];

/** The broker expires a request only while it is in the queue, not while it waits in our prefetch. */
function hasExpired(delivery: Delivery): boolean {
  // An expiration of 0 asks for a consumer that is ready, and says nothing of how long the caller waits.
  const expiration = Number(delivery.message.properties.expiration) || Infinity;
  return Date.now() > Number(deadlineOf(delivery) ?? delivery.receivedAt + expiration);
}
