import type { Delivery } from '../../delivery/delivery.js';
import type { Reporter } from '../../delivery/reporter.js';
import { DONE, failed, failedForGood, type Outcome, type Step } from '../../delivery/step.js';
import { Header } from '../../message/headers.js';
import { leadsNowhere } from '../../publishing/outbox.js';
import type { Recover } from '../../retry/recovery.js';
import { messageOf } from '../../support/errors.js';
import { andThen, type MaybePromise } from '../../support/maybe-promise.js';
import { truncate } from '../../support/text.js';
import type { Replier } from '../replier.js';

const ERROR_TEXT_BYTES = 2048;

/** Sends a result on, confirmed before the ack. Drops a request whose caller has stopped waiting. */
export function sendResult(replier: Replier, hasSendTo: boolean, reporter: Reporter): Step {
  const send = (delivery: Delivery, outcome: Outcome): MaybePromise<Outcome> => {
    if (outcome.kind !== 'done' || !outcome.reply) return outcome;
    const notSent = (error: unknown): Outcome => {
      // A caller that has gone away is no failure, but a @SendTo address that leads nowhere is.
      if (!delivery.isRequest || !leadsNowhere(error)) return failed(error);
      reporter.note(delivery, `was handled, but its caller has gone. ${messageOf(error)}`);
      return DONE;
    };
    try {
      return replier.send(delivery, outcome.reply)?.then(() => DONE, notSent) ?? DONE;
    } catch (error) {
      return failed(error);
    }
  };

  return (next) => (delivery) => {
    if (
      delivery.message.properties.headers?.[Header.mqttResponseTopic] !== undefined &&
      !delivery.isRequest
    ) {
      reporter.note(delivery, 'is an MQTT request, which is handled but gets no reply.');
    }
    if (!delivery.isRequest && !hasSendTo) return next(delivery);
    if (delivery.isRequest && hasExpired(delivery)) {
      reporter.logFailure(
        'warn',
        delivery,
        "its caller's deadline has passed, by this host's clock",
        'and dropped it',
      );
      return DONE;
    }
    return andThen(next(delivery), (outcome) => send(delivery, outcome));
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
  return (next) => (delivery) =>
    delivery.isRequest || hasSendTo
      ? andThen(next(delivery), (outcome) => encode(delivery, outcome))
      : next(delivery);
}

/** Telling the caller settles a failed request. It is parked only if even that fails. */
export function answerFailures(replier: Replier, reporter: Reporter, recover: Recover): Recover {
  return async (delivery, error) => {
    if (!delivery.isRequest) return recover(delivery, error);
    try {
      await replier.send(
        delivery,
        replier.encode(delivery, { error: truncate(messageOf(error), ERROR_TEXT_BYTES) }),
      );
    } catch {
      return recover(delivery, error);
    }
    reporter.logFailure('warn', delivery, error, 'and told its caller');
    return DONE;
  };
}

/** The broker expires a request only while it is in the queue, not while it waits in our prefetch. */
function hasExpired({ message, receivedAt }: Delivery): boolean {
  const { headers, expiration } = message.properties;
  return Date.now() > Number(headers?.[Header.deadline] ?? receivedAt + Number(expiration));
}
