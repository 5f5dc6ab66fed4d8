import { payloadOf, type MessageConverter, type PayloadClass } from '../message/converter.js';
import { Header } from '../message/headers.js';
import { readHistory, type MessageHistory } from '../message/history.js';
import type { Message, ReceivedMessage } from '../message/message.js';
import type { Routing } from '../message/routed.js';
import type { Deferred } from '../support/maybe-promise.js';
import type { MessageContext } from './context.js';
import type { Attempt, Outcome } from './step.js';

/** The consumer that a delivery came through. */
export interface DeliverySource {
  /** The listener's queue, also if the delivery came through a partition of it. */
  readonly queue: string;
  readonly partition?: number;
  readonly converter: MessageConverter;
  /** False once the listener stops or the channel is lost. */
  readonly accepting: boolean;
  /** Aborts when `accepting` turns false. */
  readonly closing: AbortSignal;
  /** Aborts when the listener is told to stop. */
  readonly stopping: AbortSignal;
  /** Aborts when deliveries can no longer be settled. */
  readonly lost: AbortSignal;
  /** Whether they were lost to the broker's consumer timeout. */
  readonly timedOut: boolean;
  /** Resolves when the grace period of handlers that outlive the channel ends. Nothing waits for them after that. */
  readonly graceEnded: Promise<void>;
  /** Says that a delivery needs only a confirm to be done. */
  expectSoon?(delivery: Delivery): void;
  /** Keeps a shutdown waiting for work that goes on after its delivery is settled. It must not reject. */
  finishBeforeClose(work: Promise<unknown>): void;
}

/** A much-delivered message, which may be what kills the process. */
export interface Suspicion {
  readonly fingerprint: string;
  /** The crashes during its calls, as of its arrival. */
  readonly crashes: number;
}

/** What is known of a delivery besides its message. */
export interface Findings {
  /** The message after the listener's post-processors. */
  readonly content?: Message;
  /** The pack that it is a member of, its place there, and the outcome of the whole pack. */
  readonly member?: { pack: Delivery; index: number; end: Deferred<Outcome> };
  /** Why the handler cannot be given this message. It then fails for good. */
  readonly fault?: { error: unknown };
  readonly suspicion?: Suspicion;
  /** What the router noted, if it came through a partition. */
  readonly routing?: Routing;
}

const NO_HEADERS = Object.freeze({});
const NOTHING: Findings = Object.freeze({});
/** A larger payload is decoded twice, so that deliveries that wait hold little more than their bytes. */
const LARGEST_KEPT_BODY = 16_384;

/** One message on its way through a listener's pipeline. A step that finds something out passes on another. */
export class Delivery {
  readonly history: MessageHistory;
  readonly content: Message;
  private peeked?: { payload: unknown } = undefined;

  constructor(
    readonly source: DeliverySource,
    readonly message: ReceivedMessage,
    readonly findings = NOTHING,
    /** Kept only for a message that expires. */
    readonly receivedAt = message.properties.expiration === undefined ? 0 : Date.now(),
  ) {
    this.history = readHistory(message, source.queue);
    this.content = findings.content ?? message;
  }

  /** Whether a caller waits for the answer. Nobody waits for a dead letter's. */
  get isRequest(): boolean {
    return !!this.message.properties.replyTo && this.history.failedIn === undefined;
  }

  with(findings: Findings): Delivery {
    return new Delivery(this.source, this.message, { ...this.findings, ...findings }, this.receivedAt);
  }

  /** The attempt that its headers say is next. */
  firstAttempt(): Attempt {
    return { number: this.history.failures + 1, signal: this.source.lost };
  }

  assertReadable(): void {
    if (this.findings.fault) throw this.findings.fault.error;
  }

  /** The payload for a key function. The handler's first attempt may reuse it. */
  peek(): unknown {
    const peeked = this.peeked ?? { payload: this.decode() };
    const { body, properties } = this.content;
    if (body.length <= LARGEST_KEPT_BODY && !properties.contentEncoding) this.peeked = peeked;
    return peeked.payload;
  }

  /** Decodes afresh for each attempt, so that a handler's changes do not reach the next. */
  decode(type?: PayloadClass): unknown {
    this.assertReadable();
    const { peeked } = this;
    this.peeked = undefined;
    return peeked && !type ? peeked.payload : payloadOf(this.content, this.source.converter, type);
  }

  context({ number, signal, idempotencyKey, transaction, manualAck }: Attempt): MessageContext {
    const { properties } = this.content;
    const { exchange, routingKey, failedIn, error } = this.history;
    const context: MessageContext = {
      exchange,
      routingKey,
      queue: this.source.queue,
      properties,
      headers: properties.headers ?? NO_HEADERS,
      attempt: number,
      redelivered: this.message.redelivered || !!this.findings.routing?.redelivered,
      signal,
      stopping: this.source.stopping,
      deadLetter: failedIn === undefined ? undefined : { queue: failedIn, reason: error },
      idempotencyKey,
      transaction,
    };
    return manualAck ? Object.assign(context, manualAck) : context;
  }
}

/** Earlier deliveries of a message. A classic queue does not count them, so they may be any number. */
export function deliveriesOf({ message }: Delivery): number {
  if (!message.redelivered) return 0;
  const count = message.properties.headers?.[Header.deliveryCount];
  return typeof count === 'number' ? count : Infinity;
}
