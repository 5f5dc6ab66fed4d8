import { randomUUID } from 'node:crypto';
import type { Broker } from '../broker/broker.js';
import type { DriverChannel } from '../connection/driver.js';
import type { MessageConverter, Reply } from '../message/converter.js';
import { Header } from '../message/headers.js';
import { describeAddress, mergeProperties, postProcess, type Message } from '../message/message.js';
import { bindPayload } from '../message/payload-binding.js';
import { DIRECT_REPLY_TO } from '../message/reply-to.js';
import type { Outbox } from '../publishing/outbox.js';
import type { Send } from '../publishing/send.js';
import { onAbort } from '../support/abort.js';
import { ChurningMap } from '../support/churning-map.js';
import { invalidMessage, isRabbitError, messageOf, RabbitError } from '../support/errors.js';
import { ignore } from '../support/maybe-promise.js';
import { compose } from './compose.js';
import type { RequestOptions } from './send-options.js';
import { aborted, type Sender } from './sender.js';

interface Call {
  id: string;
  send: Send;
  options: RequestOptions;
  timer: NodeJS.Timeout;
  resolve: (reply: unknown) => void;
  reject: (error: unknown) => void;
  stopWatching?: () => void;
  /** The latest part of a reply that comes in several. */
  value?: unknown;
}

/** Requests and their replies, over direct reply-to: each channel that sends requests also takes replies. */
export class Requester {
  private readonly outbox: Outbox;
  private readonly calls = new ChurningMap<Call>();

  constructor(
    private readonly broker: Broker,
    private readonly sender: Sender,
  ) {
    this.outbox = broker.createOutbox((channel) => {
      channel.onClose(() => this.channelClosed(channel));
      return channel.consume(DIRECT_REPLY_TO, { noAck: true }, (reply) => reply && this.receive(reply));
    });
  }

  request(exchange: string, routingKey: string, payload: unknown, options: RequestOptions): Promise<unknown> {
    const settings = this.broker.options.template;
    const { timeout = settings.timeout, correlationId: id = randomUUID(), signal } = options;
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
      this.sender.report(options, error, send.returned);
      if (error) this.take(id, send)?.reject(error);
    });
    send.ownDeadline = true;

    const reply = new Promise((resolve, reject) => {
      const timer = setTimeout(() => this.timeOut(call, timeout), timeout);
      const call: Call = { id, send, options, timer, resolve, reject };
      this.calls.set(id, call);
      if (signal?.aborted) return send.done(aborted(send, signal), send);
      call.stopWatching = signal && onAbort(signal, () => this.giveUp(call, aborted(send, signal)));
      this.outbox.publisher.enqueue(send);
    });
    send.holdChannel = () => reply.catch(ignore);
    return reply;
  }

  private converterOf(options: RequestOptions): MessageConverter {
    return options.converter ?? this.broker.options.template.converter;
  }

  /** Removes a call from those that wait. A late reply, or a second one, then finds nothing. */
  private take(id: string, send: Send): Call | undefined {
    const call = this.calls.get(id);
    if (call?.send !== send) return undefined;
    this.calls.delete(id, call);
    clearTimeout(call.timer);
    call.stopWatching?.();
    return call;
  }

  private giveUp({ id, send }: Call, error: RabbitError): void {
    this.take(id, send)?.reject(error);
    this.outbox.publisher.giveUp(send, error);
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
    const { id, send, options } = call;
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
    this.take(id, send);
    // The reply can overtake the confirm. The request must not be sent again after that.
    this.outbox.publisher.giveUp(send, undefined);
  }

  private read(message: Message, options: RequestOptions): Reply & { more?: boolean } {
    const converter = this.converterOf(options);
    if (converter.fromReply) return converter.fromReply(message);
    const error = message.properties.headers?.[Header.error];
    return typeof error === 'string'
      ? { error }
      : { value: converter.fromMessage(message, options.reply?.type) };
  }

  /** Unconfirmed requests are sent again. The reply address of a confirmed one died with the channel. */
  private channelClosed(channel: DriverChannel): void {
    const code = this.broker.closing.aborted ? 'CLOSED' : 'CONNECTION_FAILED';
    for (const call of this.calls.values()) {
      if (call.send.channel !== channel || !call.send.settled) continue;
      const message = `The channel closed before the reply from ${describeAddress(call.send.message)} came. The request may have been handled.`;
      this.giveUp(call, new RabbitError(code, message, { outcome: 'unknown' }));
    }
  }
}
