import { payloadOf, type MessageConverter, type PayloadClass } from '../message/converter.js';
import { readHistory, type MessageHistory } from '../message/history.js';
import type { Message, ReceivedMessage } from '../message/message.js';
import type { ManualAckContext, MessageContext } from './context.js';

/** The consumer that a delivery came through. */
export interface DeliverySource {
  readonly queue: string;
  readonly converter: MessageConverter;
  /** False once no new work may start. */
  readonly accepting: boolean;
  /** Aborts when `accepting` turns false. */
  readonly stopping: AbortSignal;
  /** Aborts when deliveries can no longer be settled. */
  readonly lost: AbortSignal;
  /** Says that a delivery needs only a confirm to be done. */
  expectSoon?(delivery: Delivery): void;
  /** Keeps a shutdown waiting for work that goes on after its delivery is settled. It must not reject. */
  outlast(work: Promise<unknown>): void;
}

const NO_HEADERS = Object.freeze({});

/** One message on its way through a listener's pipeline. */
export class Delivery {
  readonly history: MessageHistory;
  /** Kept only for a message that expires. */
  readonly receivedAt: number;
  /** The message after the listener's post-processors. */
  content: Message;
  attempt: number;
  signal: AbortSignal;
  idempotencyKey?: string = undefined;
  transaction: unknown = undefined;
  /** Set when a step finds that the handler cannot be given this message. It then fails for good. */
  unreadable?: unknown = undefined;
  /** The pack that it is a member of. `begun` lets the members finish while the listener stops. */
  pack?: { begun: boolean; message: Message } = undefined;
  /** The deliveries of a batch and their payloads, on the delivery that stands for them. */
  batch?: { members: Delivery[]; payloads: unknown[] } = undefined;
  manualAck?: Pick<ManualAckContext, 'ack' | 'nack' | 'reject'> = undefined;
  private peeked?: { payload: unknown } = undefined;

  constructor(
    readonly source: DeliverySource,
    readonly message: ReceivedMessage,
  ) {
    this.history = readHistory(message, source.queue);
    this.receivedAt = message.properties.expiration === undefined ? 0 : Date.now();
    this.content = message;
    this.attempt = this.history.failures + 1;
    this.signal = source.lost;
  }

  /** Whether a caller waits for the answer. Nobody waits for a dead letter's. */
  get isRequest(): boolean {
    return !!this.message.properties.replyTo && this.history.failedIn === undefined;
  }

  /** The payload for a key function. The handler's first attempt reuses it. */
  peek(): unknown {
    this.peeked ??= { payload: this.decode() };
    return this.peeked.payload;
  }

  /** Decodes afresh for each attempt, so that a handler's changes do not reach the next. */
  decode(type?: PayloadClass): unknown {
    if (this.unreadable) throw this.unreadable;
    const { peeked } = this;
    this.peeked = undefined;
    return peeked && !type ? peeked.payload : payloadOf(this.content, this.source.converter, type);
  }

  context(): MessageContext {
    const { properties } = this.content;
    const { exchange, routingKey, failedIn, error } = this.history;
    const context: MessageContext = {
      exchange,
      routingKey,
      queue: this.source.queue,
      properties,
      headers: properties.headers ?? NO_HEADERS,
      attempt: this.attempt,
      redelivered: this.message.redelivered,
      signal: this.signal,
      deadLetter: failedIn === undefined ? undefined : { queue: failedIn, reason: error },
      idempotencyKey: this.idempotencyKey,
      transaction: this.transaction,
    };
    return this.manualAck ? Object.assign(context, this.manualAck) : context;
  }
}
