import type { Broker } from '../broker/broker.js';
import type { AddressedMessage } from '../message/message.js';
import type { Send } from '../publishing/send.js';
import type { RabbitError } from '../support/errors.js';
import { deferred } from '../support/maybe-promise.js';
import type { SendOptions } from './send-options.js';

/** What a held send waits for, and how it goes on. */
export interface Hold<Ready, Result> extends Pick<SendOptions, 'timeout' | 'signal'> {
  /** A rejection fails the send. It may resolve with nothing once `held` has settled. */
  wait(held: Send): Promise<Ready | undefined>;
  /** Not called if the send has failed meanwhile. `timeLeft` gives what remains of `timeout`. */
  release(ready: Ready, timeLeft: () => number): Promise<Result>;
  /** Called when it is held no longer, for whatever reason. */
  ended?(): void;
  /** Replaces the error of a send that failed while it was held. */
  explain?(error: RabbitError, held: Send): RabbitError;
}

/** Holds a send that cannot be published yet. Like any other, it counts as pending and obeys its timeout and signal. */
export function holdSend<Ready, Result>(
  { publisher, sendClock }: Broker,
  message: AddressedMessage,
  hold: Hold<Ready, Result>,
): Promise<Result> {
  const { timeout, signal } = hold;
  const deadline = sendClock.now() + (timeout ?? Infinity);
  const timeLeft = (): number => Math.max(1, Math.ceil(deadline - sendClock.now()));
  const result = deferred<Result>();
  const terms = { purpose: 'send', mandatory: false, timeout, signal } as const;
  const held = publisher.admit(message, terms, (error, send) => {
    hold.ended?.();
    if (error) result.reject(hold.explain?.(error, send) ?? error);
  });
  hold
    .wait(held)
    .then((ready) => {
      // Before it leaves the backlog, so that a closing app keeps waiting.
      if (held.state !== 'settled') result.resolve(hold.release(ready as Ready, timeLeft));
      held.become('settled');
    })
    .catch((error: RabbitError) => held.become('settled', error));
  return result.promise;
}
