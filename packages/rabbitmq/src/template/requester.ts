import type { Broker } from '../broker/broker.js';
import { payloadOf, type MessageConverter, type Reply } from '../message/converter.js';
import { inflated } from '../message/gzip.js';
import { Header } from '../message/headers.js';
import {
  describeAddress,
  postProcess,
  type Address,
  type AddressedMessage,
  type Message,
} from '../message/message.js';
import { bindPayload } from '../message/payload/payload-binding.js';
import { DIRECT_REPLY_TO } from '../message/reply-to.js';
import type { ConfirmChannel, ReplyListener } from '../publishing/channels.js';
import type { Send } from '../publishing/send.js';
import { onAbort } from '../support/abort.js';
import { ChurningMap } from '../support/churning-map.js';
import {
  invalidMessage,
  isRabbitError,
  messageOf,
  RabbitError,
  type RabbitErrorCode,
} from '../support/errors.js';
import { ignore } from '../support/maybe-promise.js';
import { compose } from './compose.js';
import type { RequestOptions } from './send-options.js';
import type { Sender } from './sender.js';

const DROPPED = "was dropped as too late by a listener whose clock is ahead. Synchronize the hosts' clocks";

/** A request, from the call until its reply. */
class Call implements Address {
  resolve: (reply: unknown) => void = ignore;
  reject: (error: unknown) => void = ignore;
  readonly promise = new Promise((resolve, reject) => {
    this.resolve = resolve;
    this.reject = reject;
  });
  readonly exchange: string;
  readonly routingKey: string;
  readonly messageId: string | undefined;
  send?: Send = undefined;
  /** The channel that it was confirmed on. */
  repliesOn?: ConfirmChannel = undefined;
  stopWatching?: () => void = undefined;
  /** The latest part of a reply that comes in several. */
  value: unknown = undefined;

  constructor(
    readonly id: string,
    { exchange, routingKey, properties }: AddressedMessage,
    readonly options: RequestOptions,
    readonly cancelTimer: () => void,
  ) {
    this.exchange = exchange;
    this.routingKey = routingKey;
    this.messageId = properties.messageId;
  }
}

/** Requests and their replies, over direct reply-to. */
export class Requester implements ReplyListener {
  private readonly calls = new ChurningMap<Call>();

  constructor(
    private readonly broker: Broker,
    private readonly sender: Sender,
  ) {}

  /** `id` is the correlation id, which the converter has been told. */
  request(
    exchange: string,
    routingKey: string,
    converted: Message,
    id: string,
    options: RequestOptions,
  ): Promise<unknown> {
    const {
      publisher,
      sendClock,
      options: { template: settings },
    } = this.broker;
    const { timeout = settings.timeout, mandatory = settings.mandatory, signal } = options;
    if (this.calls.get(id))
      throw invalidMessage(`A request with the correlationId "${id}" is waiting already.`);
    const message = compose(exchange, routingKey, converted, options, settings, {
      // One id serves as both, unless the caller has its own.
      messageId: options.correlationId === undefined ? id : undefined,
      correlationId: id,
      replyTo: DIRECT_REPLY_TO,
      expiration: timeout,
      headers: { [Header.deadline]: Date.now() + timeout },
    });

    const cancelTimer = sendClock.after(timeout, () => this.timeOut(call, timeout));
    const call: Call = new Call(id, message, options, cancelTimer);
    this.calls.set(id, call);
    publisher.channels.takeReplies(this);
    try {
      // The call's own timer covers the send and the reply.
      const terms = { purpose: 'request', mandatory, timeout: Infinity, signal } as const;
      call.send = publisher.publish(message, terms, (error, send) => this.sent(call, send, error));
    } catch (error) {
      this.end(call);
      throw error;
    }
    return call.promise;
  }

  private sent(call: Call, { channel, returned }: Send, error: RabbitError | undefined): void {
    if (error) this.end(call)?.reject(error);
    else if (this.calls.get(call.id) === call) {
      // Before the callbacks, since a send from one of them may have the channel replaced.
      call.repliesOn = channel;
      channel?.awaitReply();
      const { signal } = call.options;
      const abort = (): void => this.giveUp(call, 'ABORTED', 'was given up by its signal', signal?.reason);
      call.stopWatching = signal && onAbort(signal, abort);
    }
    this.sender.report(call.options, error, returned);
  }

  private converterOf(options: RequestOptions): MessageConverter {
    return options.converter ?? this.broker.options.template.converter;
  }

  /** Removes a call from those that wait. A late reply, or a second one, then finds nothing. */
  private end(call: Call): Call | undefined {
    if (this.calls.get(call.id) !== call) return undefined;
    this.calls.delete(call.id);
    call.cancelTimer();
    call.stopWatching?.();
    call.repliesOn?.replyEnded();
    return call;
  }

  private giveUp(call: Call, code: RabbitErrorCode, why: string, cause?: unknown): void {
    const message = `The request to ${describeAddress(call)} ${why}. It may still have been handled.`;
    const error = new RabbitError(code, message, { cause, outcome: 'unknown', messageId: call.messageId });
    this.end(call)?.reject(error);
    this.broker.publisher.giveUp(call.send as Send, error);
  }

  private timeOut(call: Call, timeout: number): void {
    if (call.send?.channel) this.giveUp(call, 'REPLY_TIMEOUT', `got no reply within ${timeout} ms`);
    else this.broker.publisher.timeOut(call.send as Send, timeout);
  }

  receive(message: Message): void {
    const call = this.calls.get(message.properties.correlationId as string);
    if (!call) return;
    if (message.properties.headers?.[Header.expired]) return this.giveUp(call, 'REPLY_TIMEOUT', DROPPED);
    const { options } = call;
    try {
      const reply = this.read(
        postProcess(message, this.broker.options.template.afterReceivePostProcessors),
        options,
      );
      if ('error' in reply) {
        throw new RabbitError(
          'REMOTE_ERROR',
          `The handler behind ${describeAddress(call)} failed: ${reply.error}`,
          { cause: reply.cause },
        );
      }
      if (reply.value !== undefined) call.value = reply.value;
      if (reply.more) return;
      call.resolve(bindPayload(call.value, options.reply ?? {}));
    } catch (error) {
      call.reject(
        isRabbitError(error) ? error : invalidMessage(`The reply cannot be read: ${messageOf(error)}`, error),
      );
    }
    this.end(call);
    this.broker.publisher.replied(call.send as Send);
  }

  private read(message: Message, options: RequestOptions): Reply & { more?: boolean } {
    const converter = this.converterOf(options);
    if (converter.fromReply) return converter.fromReply(inflated(message));
    const error = message.properties.headers?.[Header.error];
    return typeof error === 'string'
      ? { error }
      : { value: payloadOf(message, converter, options.reply?.type) };
  }

  /** Unconfirmed requests are sent again. The reply address of a confirmed one died with the channel. */
  lost(channel: ConfirmChannel): void {
    const code = this.broker.closing.aborted ? 'CLOSED' : 'CONNECTION_FAILED';
    for (const call of this.calls.values()) {
      if (call.repliesOn === channel) this.giveUp(call, code, 'lost its channel before the reply came');
    }
  }
}
