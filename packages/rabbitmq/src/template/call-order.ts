import type { Broker } from '../broker/broker.js';
import type { AddressedMessage, Message } from '../message/message.js';
import type { Send } from '../publishing/send.js';
import { isRabbitError } from '../support/errors.js';
import { deferred, type MaybePromise } from '../support/maybe-promise.js';
import { holdSend } from './held-send.js';
import type { SendOptions } from './send-options.js';
import type { Sender } from './sender.js';

/** Holds a send whose check has not ended, and the later sends that must not overtake it. */
export class CallOrder {
  /** For each exchange or transaction, when the last send that is held for it has gone on. */
  private readonly lines = new Map<unknown, Promise<void>>();

  constructor(
    private readonly broker: Broker,
    private readonly sender: Sender,
  ) {}

  mustWait(exchange: string, options: SendOptions): boolean {
    return this.lines.size > 0 && this.lines.has(options.transaction ?? exchange);
  }

  /** Calls `send` once `ready` and the earlier sends are. */
  hold<T, Options extends SendOptions>(
    message: AddressedMessage,
    ready: MaybePromise<Message>,
    given: Options,
    send: (message: Message, options: Options) => Promise<T>,
  ): Promise<T> {
    const options = { ...given, headers: given.headers && { ...given.headers } };
    const line = options.transaction ?? message.exchange;
    const earlier = this.lines.get(line);
    const left = deferred();
    const last = Promise.all([earlier, left.promise]).then(() => {
      if (this.lines.get(line) === last) this.lines.delete(line);
    });
    this.lines.set(line, last);
    return holdSend(this.broker, message, {
      timeout: options.timeout ?? this.broker.options.template.timeout,
      signal: options.signal,
      wait: () => Promise.all([ready, earlier]),
      release: ([checked], timeLeft) => send(checked, { ...options, timeout: options.timeout && timeLeft() }),
      ended: left.resolve,
      explain: (error, held) => this.sender.refuse(options, explained(error, held)),
    });
  }
}

function explained(error: unknown, held: Send): unknown {
  if (!isRabbitError(error, 'PUBLISH_TIMEOUT')) return error;
  const why = `waited ${held.terms.timeout} ms for a contract's check of its payload, or of an earlier one`;
  return held.givenUp('PUBLISH_TIMEOUT', why);
}
