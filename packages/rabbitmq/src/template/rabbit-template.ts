import { randomUUID } from 'node:crypto';
import type { Broker } from '../broker/broker.js';
import { isContract, type MessageContract } from '../contract/message-contract.js';
import type { InputOf, ReplyOf } from '../contract/payload-types.js';
import type { Delays } from './delay/delays.js';
import type { MessageContext } from '../delivery/context.js';
import { failed, failedForGood } from '../delivery/step.js';
import { functionEndpoint, outcomeOf } from '../listener/endpoint/invocation.js';
import { inWireForm } from '../message/encodable.js';
import { addressed, type Address, type Message } from '../message/message.js';
import type { PayloadTarget } from '../message/payload/payload-binding.js';
import { invalidMessage } from '../support/errors.js';
import { andThen, isThenable } from '../support/maybe-promise.js';
import { CallOrder } from './call-order.js';
import { compose, withoutHistory } from './compose.js';
import { prepareSend } from './contract-send.js';
import { ListSend } from './list-send.js';
import { OutboxWriter } from './outbox-writer.js';
import { Poller } from './poller.js';
import { Requester } from './requester.js';
import {
  checkSendOptions,
  type ContractRequestOptions,
  type PublishOptions,
  type RequestOptions,
  type SendAllOptions,
  type SendOptions,
} from './send-options.js';
import { Sender, type ConfirmCallback, type ReturnsCallback, type Transmitter } from './sender.js';

/** Sends a message that has passed its contract's check. */
type Go<T> = (address: Address, message: Message, options: SendOptions, sender: Transmitter) => Promise<T>;

const NO_OPTIONS = Object.freeze({});

/**
 * Sends messages. A send resolves once the broker has stored and routed it, and otherwise rejects with a
 * `RabbitError`. With `transaction`, it resolves once the message is written to the outbox.
 * The exchange `''` is the default one, where the routing key is a queue's name.
 */
export class RabbitTemplate {
  private readonly sender: Sender;
  private readonly requester: Requester;
  private readonly poller: Poller;
  private readonly order: CallOrder;

  /** @internal */
  constructor(
    private readonly broker: Broker,
    delays: Delays,
  ) {
    this.sender = new Sender(broker, delays);
    this.requester = new Requester(broker, this.sender);
    this.poller = new Poller(broker);
    this.order = new CallOrder(broker, this.sender);
  }

  /** Sends a payload: a string as text, a Buffer as bytes, and anything else as JSON. */
  convertAndSend(
    exchange: string,
    routingKey: string,
    payload: unknown,
    options: SendOptions = NO_OPTIONS,
  ): Promise<void> {
    try {
      if (isContract(exchange))
        throw invalidMessage('To send by a contract, use publish(contract, payload).');
      return this.sendBy(
        this.sender,
        exchange,
        routingKey,
        this.convert(routingKey, payload, options),
        withoutHistory(options),
      );
    } catch (error) {
      return Promise.reject(this.sender.refuse(options, error));
    }
  }

  /** Sends a ready message. */
  send(
    exchange: string,
    routingKey: string,
    message: Message,
    options: SendOptions = NO_OPTIONS,
  ): Promise<void> {
    if (Buffer.isBuffer(message?.body))
      message = { body: Buffer.from(message.body), properties: message.properties };
    return this.sendBy(this.sender, exchange, routingKey, message, options);
  }

  /** Sends many payloads, in order, reading them as room appears. If any fails, it rejects after all have settled, with `results` for each. */
  async convertAndSendAll(
    exchange: string,
    routingKey: string,
    payloads: Iterable<unknown> | AsyncIterable<unknown>,
    options: SendAllOptions = NO_OPTIONS,
  ): Promise<void> {
    checkSendOptions(options, 'sendAll');
    const writer = options.transaction ? new OutboxWriter(this.broker, options) : undefined;
    const sent = new ListSend(withoutHistory(options), {
      convert: (payload) => this.convert(routingKey, payload, options),
      send: (message, each) => this.sendBy(writer ?? this.sender, exchange, routingKey, message, each),
      refuse: (error) => this.sender.refuse(options, error),
      maxBytes: this.broker.options.template.maxMessageBytes,
      // Half, so that the list's next message and the app's other sends still find room.
      hasRoom: (bound) => writer?.hasRoom ?? !this.broker.publisher.backlog.exceeds(bound, 0.5),
      closing: this.broker.closing,
    }).run(payloads);
    if (Symbol.asyncIterator in Object(payloads) || this.order.mustWait(exchange, options)) writer?.begin();
    writer?.flush();
    await sent;
  }

  /** Sends a request, and resolves with what its handler returns. */
  convertSendAndReceive<Reply = unknown>(
    exchange: string,
    routingKey: string,
    payload: unknown,
    options: RequestOptions<Reply> = NO_OPTIONS,
  ): Promise<Reply> {
    try {
      checkSendOptions(options, 'request');
      const id = options.correlationId ?? randomUUID();
      const message = this.convert(routingKey, payload, options, id);
      const terms = withoutHistory(options);
      const reply = this.order.mustWait(exchange, options)
        ? this.order.hold(addressed({ exchange, routingKey }, message), message, terms, (it, left) =>
            this.requester.request(exchange, routingKey, it, id, left),
          )
        : this.requester.request(exchange, routingKey, message, id, terms);
      return reply as Promise<Reply>;
    } catch (error) {
      return Promise.reject(this.sender.refuse(options, error));
    }
  }

  /** Sends a message of a contract. A payload that its listeners could not read rejects with `INVALID_MESSAGE`. */
  publish<C extends MessageContract>(
    contract: C,
    payload: InputOf<C>,
    options: PublishOptions = NO_OPTIONS,
  ): Promise<void> {
    return this.sendChecked(contract, payload, options, ({ exchange, routingKey }, message, terms, sender) =>
      this.transmit(sender, exchange, routingKey, message, terms),
    );
  }

  /** Sends a request of a contract that has a `reply`, and resolves with the validated reply. */
  request<C extends MessageContract>(
    contract: C,
    payload: InputOf<C>,
    options: ContractRequestOptions = NO_OPTIONS,
  ): Promise<ReplyOf<C>> {
    const id = options.correlationId ?? randomUUID();
    const ask: Go<unknown> = ({ exchange, routingKey }, message, terms) =>
      this.requester.request(exchange, routingKey, message, id, { ...terms, reply: contract.reply });
    return this.sendChecked(contract, payload, options, ask, id);
  }

  /**
   * Takes one message, and acks it when `handler` resolves. Resolves with false if the queue is empty.
   * If `handler` throws, the message goes back to the queue and this rejects.
   */
  receive(queue: string, handler: (message: Message, context: MessageContext) => unknown): Promise<boolean> {
    return this.poller.poll(queue, (delivery, attempt) => {
      if (delivery.findings.fault) return failedForGood(delivery.findings.fault.error);
      const { body, properties } = delivery.content;
      try {
        return outcomeOf(handler({ body, properties }, delivery.context(attempt)));
      } catch (error) {
        return failed(error);
      }
    });
  }

  /** As `receive`, with the payload converted. A message that cannot be read or does not fit `target` is parked. */
  receiveAndConvert<Payload = unknown>(
    queue: string,
    handler: (payload: Payload, context: MessageContext) => unknown,
    target: PayloadTarget<Payload> = {},
  ): Promise<boolean> {
    return this.poller.poll(queue, functionEndpoint(handler, target).invoke);
  }

  /** Called once for each send. It only observes: the send's promise still settles. */
  setConfirmCallback<Correlation = unknown>(callback: ConfirmCallback<Correlation> | undefined): void {
    this.sender.onConfirm = callback;
  }

  /** Called once for each message that reached no queue. It only observes: the send still rejects. */
  setReturnsCallback(callback: ReturnsCallback | undefined): void {
    this.sender.onReturn = callback;
  }

  private sendBy(
    sender: Transmitter,
    exchange: string,
    routingKey: string,
    message: Message,
    options: SendOptions,
  ): Promise<void> {
    try {
      checkSendOptions(options, 'send');
      if (!this.order.mustWait(exchange, options))
        return this.transmit(sender, exchange, routingKey, message, options);
      // The wire form is a copy, so the caller may change its headers while the send waits.
      const composed = inWireForm(
        compose(exchange, routingKey, message, options, this.broker.options.template),
      );
      const later = sender === this.sender ? this.sender.forLater(options) : sender;
      return this.order.hold(composed, composed, options, (_, terms) => later.transmit(composed, terms));
    } catch (error) {
      return Promise.reject(this.sender.refuse(options, error));
    }
  }

  private transmit(
    sender: Transmitter,
    exchange: string,
    routingKey: string,
    message: Message,
    options: SendOptions,
  ): Promise<void> {
    return sender.transmit(
      compose(exchange, routingKey, message, options, this.broker.options.template),
      options,
    );
  }

  private sendChecked<T>(
    contract: MessageContract,
    payload: unknown,
    given: PublishOptions,
    go: Go<T>,
    requestId?: string,
  ): Promise<T> {
    try {
      const send = prepareSend(contract, payload, given, this.broker.options.template.converter, requestId);
      const { check, options } = send;
      if (!isThenable(check.checked) && !this.order.mustWait(send.exchange, options))
        return go(send, check.checked.message, options, this.sender);
      const later = this.sender.forLater(options);
      const ready = andThen(check.checked, (it) => it.message);
      return this.order.hold(addressed(send, check.message), ready, options, (it, left) =>
        go(send, it, left, later),
      );
    } catch (error) {
      return Promise.reject(this.sender.refuse(given, error));
    }
  }

  private convert(
    routingKey: string,
    payload: unknown,
    { converter, type }: SendOptions,
    requestId?: string,
  ): Message {
    return (converter ?? this.broker.options.template.converter).toMessage(payload, {
      routingKey,
      type,
      requestId,
    });
  }
}
