import { isDeepStrictEqual } from 'node:util';
import { ReplyCode, replyCodeOf, replyTextOf } from '../connection/driver.js';
import { describeAddress, type AddressedMessage, type ReturnedMessage } from '../message/message.js';
import { bytesOf } from '../message/wire.js';
import type { InstrumentedSend } from '../monitoring/instrumentation.js';
import { RabbitError, type RabbitErrorCode, type SendOutcome } from '../support/errors.js';
import type { Backlog } from './backlog.js';
import type { ConfirmChannel } from './channels.js';

export interface SendTerms {
  purpose: InstrumentedSend['purpose'];
  mandatory: boolean;
  /** A deadline from the call on, in place of the one that progress puts off. `Infinity` for none. */
  timeout?: number;
  signal?: AbortSignal;
  /** Never written a second time. */
  atMostOnce?: boolean;
}

/** Told the fate of a send, once. */
export type SendCallback = (error: RabbitError | undefined, send: Send) => void;

const RELEASED: AddressedMessage = { exchange: '', routingKey: '', body: Buffer.alloc(0), properties: {} };

/** One message, from the call until it has settled. Only its own methods change its fields. */
export class Send {
  /** A written send is queued again if its channel closes. */
  state: 'queued' | 'written' | 'settled' = 'queued';
  /** Where it was last written. Until then the broker cannot have it. */
  channel?: ConfirmChannel = undefined;
  returned?: ReturnedMessage = undefined;
  /** Whether the broker owes an answer, as it does even for a send that was given up. */
  unanswered = false;
  writes = 0;
  readonly bytes: number;

  /** `number` is its place in call order, and `since` the time from which its deadline runs. */
  constructor(
    public message: AddressedMessage,
    readonly terms: SendTerms,
    readonly number: number,
    public since: number,
    private readonly backlog: Backlog,
    private done: SendCallback | undefined,
  ) {
    this.bytes = message.body.length;
    backlog.add(this.bytes);
  }

  /** Every change of state: `written` with its channel, and `settled`, the last, with any error. */
  become(state: Send['state'], detail?: ConfirmChannel | RabbitError): void {
    if (this.state === 'settled') return;
    this.state = state;
    if (state === 'written') {
      this.channel = detail as ConfirmChannel;
      this.unanswered = true;
      this.writes++;
      this.returned = undefined;
    } else if (state === 'settled') {
      this.backlog.remove(this.bytes);
      this.done?.(detail as RabbitError | undefined, this);
      // It may stay in its lane behind older sends, but what it holds need not.
      this.message = RELEASED;
      this.done = this.returned = undefined;
    }
  }

  /** Settles it with the broker's confirm or nack. */
  confirm(nack: unknown): void {
    if (nack) {
      const why = 'was nacked: a queue is full or unavailable. Other queues may have kept their copy.';
      this.become('settled', this.error('NACKED', why, nack));
    } else if (this.returned) {
      const why = 'reached no queue. Declare and bind one, or send with mandatory: false.';
      this.become('settled', this.error('UNROUTABLE', why, this.returned.replyText));
    } else this.become('settled');
  }

  progressed(time: number): void {
    if (time > this.since) this.since = time;
  }

  stopWaiting(): void {
    this.unanswered = false;
  }

  mayHaveComeBackAs({ routingKey, properties }: AddressedMessage): boolean {
    const { message } = this;
    if (this.state !== 'written' || !this.terms.mandatory || this.returned) return false;
    if (message.routingKey !== routingKey) return false;
    // An id with raw bytes in it may come back as other text for the same bytes.
    const own = message.properties.messageId ?? '';
    const id = properties.messageId ?? '';
    return own === id || (!own.isWellFormed() && bytesOf(own).equals(bytesOf(id)));
  }

  /** It may be false for its own return: the broker drops `BCC`, and the caller may have reused its Buffer. */
  equals({ body, properties }: AddressedMessage): boolean {
    const { message } = this;
    return (
      message.body.equals(body) &&
      isDeepStrictEqual({ ...message.properties.headers }, { ...properties.headers })
    );
  }

  cameBack(replyCode: number, replyText: string): void {
    this.returned = { ...this.message, replyCode, replyText };
  }

  /** The error for a send that ends without an answer. It says whether the broker may have the message. */
  givenUp(code: RabbitErrorCode, why: string, cause?: unknown): RabbitError {
    const fate = this.channel
      ? 'It may have been stored; send it again with the same messageId.'
      : 'It was not sent, and never will be.';
    return this.error(code, `${why}. ${fate}`, cause, this.channel ? 'unknown' : 'not-sent');
  }

  closed(): RabbitError {
    return this.givenUp('CLOSED', 'was unconfirmed when the application closed');
  }

  aborted(): RabbitError {
    return this.givenUp('ABORTED', 'was given up by its signal', this.terms.signal?.reason);
  }

  /** The error for a send that the broker answers by closing its channel. */
  refused(cause: Error): RabbitError {
    const code = replyCodeOf(cause);
    if (code === ReplyCode.notFound) {
      const why = `was refused. Exchange "${this.message.exchange}" does not exist. Check its name, declare it, or list its contract in the module's "publishes".`;
      return this.error('EXCHANGE_NOT_FOUND', why, cause);
    }
    const why = `was refused by the broker: ${replyTextOf(cause)}`;
    return this.error(code === ReplyCode.accessRefused ? 'ACCESS_REFUSED' : 'INVALID_MESSAGE', why, cause);
  }

  error(code: RabbitErrorCode, why: string, cause: unknown, outcome?: SendOutcome): RabbitError {
    const { message } = this;
    const details = { cause, messageId: message.properties.messageId, ...(outcome && { outcome }) };
    return new RabbitError(code, `The message to ${describeAddress(message)} ${why}`, details);
  }
}
