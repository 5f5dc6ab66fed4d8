import type { Broker } from '../broker/broker.js';
import type { DriverChannel } from '../connection/driver.js';
import { payloadOf, type MessageConverter, type Reply } from '../message/converter.js';
import { inflated } from '../message/gzip.js';
import { Header } from '../message/headers.js';
import { describeAddress, mergeProperties, postProcess, type Message } from '../message/message.js';
import { newMessageId } from '../message/message-id.js';
import { bindPayload } from '../message/payload-binding.js';
import { DIRECT_REPLY_TO } from '../message/reply-to.js';
import type { Outbox } from '../publishing/outbox.js';
import type { Send } from '../publishing/send.js';
import { onAbort } from '../support/abort.js';
import { ChurningMap } from '../support/churning-map.js';
import { invalidMessage, isRabbitError, messageOf, RabbitError } from '../support/errors.js';
import { deferred } from '../support/maybe-promise.js';
import { compose } from './compose.js';
import { ReplyChannels } from './reply-channels.js';
import type { RequestOptions } from './send-options.js';
import { aborted, type Sender } from './sender.js';

interface Call {
  id: string;
  send: Send;
  options: RequestOptions;
  timer: NodeJS.Timeout;
  resolve: (reply: unknown) => void;
  reject: (error: unknown) => void;
  ended: boolean;
  /** The channel that it was confirmed on. */
  repliesOn: DriverChannel | undefined;
  stopWatching?: () => void;
  /** The latest part of a reply that comes in several. */
  value?: unknown;
}

/** Requests and their replies, over direct reply-to. */
export class Requester {
  private readonly outbox: Outbox;
  private readonly calls = new ChurningMap<Call>();
  private readonly channels = new ReplyChannels(
    (reply) => this.receive(reply),
    (channel) => this.channelClosed(channel),
  );

  constructor(
    private readonly broker: Broker,
    private readonly sender: Sender,
  ) {
    this.outbox = broker.createOutbox(this.channels);
  }

  request(exchange: string, routingKey: string, payload: unknown, options: RequestOptions): Promise<unknown> {
    const settings = this.broker.options.template;
    const { timeout = settings.timeout, correlationId: id = newMessageId(), signal } = options;
    if (this.calls.get(id))
      throw invalidMessage(`A request with the correlationId "${id}" is waiting already.`);
    const converted = this.converterOf(options).toMessage(payload, {
      routingKey,
      type: options.type,
      requestId: id,
    });
    const properties = mergeProperties(converted.properties, {
      // One id serves as both, unless the caller has its own.
      messageId: options.correlationId === undefined ? id : undefined,
      correlationId: id,
      replyTo: DIRECT_REPLY_TO,
      expiration: timeout,
      headers: { [Header.deadline]: Date.now() + timeout },
    });
    const message = compose(exchange, routingKey, { body: converted.body, properties }, options, settings);
    const send = this.outbox.prepare(message, 'request', options.mandatory ?? settings.mandatory, (error) => {
      // First, since a request from the confirm callback may have the channel replaced.
      if (!error && !call.ended) this.channels.hold((call.repliesOn = send.channel as DriverChannel));
      this.sender.report(options, error, send.returned);
      if (error) this.take(call)?.reject(error);
    });
    send.ownDeadline = true;

    const { promise, resolve, reject } = deferred<unknown>();
    const timer = setTimeout(() => this.timeOut(call, timeout), timeout);
    const call: Call = { id, send, options, timer, resolve, reject, ended: false, repliesOn: undefined };
    this.calls.set(id, call);
    if (signal?.aborted) send.settle(aborted(send, signal));
    else {
      if (signal) call.stopWatching = onAbort(signal, () => this.giveUp(call, aborted(send, signal)));
      this.outbox.publisher.enqueue(send);
    }
    return promise;
  }

  private converterOf(options: RequestOptions): MessageConverter {
    return options.converter ?? this.broker.options.template.converter;
  }

  /** Removes a call from those that wait. A late reply, or a second one, then finds nothing. */
  private take(call: Call): Call | undefined {
    if (call.ended) return undefined;
    call.ended = true;
    this.calls.delete(call.id, call);
    clearTimeout(call.timer);
    call.stopWatching?.();
    if (call.repliesOn) this.channels.release(call.repliesOn);
    return call;
  }

  private giveUp(call: Call, error: RabbitError): void {
    this.take(call)?.reject(error);
    this.outbox.publisher.giveUp(call.send, error);
  }

  private timeOut(call: Call, timeout: number): void {
    const { send } = call;
    if (!send.channel) return this.outbox.publisher.timeOut(send, timeout);
    const message = `No reply from ${describeAddress(send.message)} came within ${timeout} ms. The request may still have been handled.`;
    this.giveUp(call, new RabbitError('REPLY_TIMEOUT', message));
  }

  private receive(message: Message): void {
    const call = this.calls.get(message.properties.correlationId as string);
    if (!call) return;
    const { send, options } = call;
    try {
      const reply = this.read(
        postProcess(message, this.broker.options.template.afterReceivePostProcessors),
        options,
      );
      if ('error' in reply) {
        throw new RabbitError(
          'REMOTE_ERROR',
          `The handler behind ${describeAddress(send.message)} failed: ${reply.error}`,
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
    this.take(call);
    // The reply can overtake the confirm. The request must not be sent again after that.
    this.outbox.publisher.giveUp(send, undefined);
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
  private channelClosed(channel: DriverChannel): void {
    const code = this.broker.closing.aborted ? 'CLOSED' : 'CONNECTION_FAILED';
    for (const call of this.calls.values()) {
      if (call.repliesOn !== channel) continue;
      const message = `The channel closed before the reply from ${describeAddress(call.send.message)} came. The request may have been handled.`;
      this.giveUp(call, new RabbitError(code, message, { outcome: 'unknown' }));
    }
  }
}
