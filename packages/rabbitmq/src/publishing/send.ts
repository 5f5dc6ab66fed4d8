import { ReplyCode, replyCodeOf, replyTextOf, type DriverChannel } from '../connection/driver.js';
import { Header } from '../message/headers.js';
import { describeAddress, type AddressedMessage } from '../message/message.js';
import { newMessageId } from '../message/message-id.js';
import { RabbitError, type RabbitErrorCode } from '../support/errors.js';

/** A message that the broker could not route. */
export interface ReturnedMessage extends AddressedMessage {
  replyCode: number;
  replyText: string;
}

/** Told the fate of a send, once. */
export type SendCallback = (error: RabbitError | undefined, send: Send) => void;

/** What tells a return from the others in flight, since it carries no sequence number. */
export function returnKeyOf({ properties }: AddressedMessage): string {
  return properties.messageId ?? (properties.headers?.[Header.sendId] as string);
}

/** One message, from the call until the broker's answer. */
export class Send {
  readonly returnKey: string;
  readonly bytes: number;
  /** When its timeout started. */
  since = performance.now();
  /** The channel that it was last written to. Until then the broker cannot have it. */
  channel?: DriverChannel = undefined;
  returned?: ReturnedMessage = undefined;
  /** Whether the caller keeps a deadline of its own. */
  ownDeadline = false;
  settled = false;

  constructor(
    public message: AddressedMessage,
    readonly mandatory: boolean,
    private done: SendCallback,
  ) {
    const { properties } = message;
    if (properties.messageId === undefined) {
      properties.headers = { ...properties.headers, [Header.sendId]: newMessageId() };
    }
    this.returnKey = returnKeyOf(message);
    this.bytes = message.body.length;
  }

  settle(error: RabbitError | undefined): void {
    this.settled = true;
    this.done(error, this);
  }

  /** Adds a listener, which hears before those that came earlier. */
  whenSettled(listener: (error: RabbitError | undefined) => void): void {
    const { done } = this;
    this.done = (error) => {
      listener(error);
      done(error, this);
    };
  }

  /** The error for a send that ends without an answer. It says whether the broker may have the message. */
  givenUp(code: RabbitErrorCode, why: string, cause?: unknown): RabbitError {
    const fate = this.channel
      ? 'It may have been stored; send it again with the same messageId.'
      : 'It was not sent, and never will be.';
    const message = `The message to ${describeAddress(this.message)} ${why}. ${fate}`;
    return new RabbitError(code, message, { cause, outcome: this.channel ? 'unknown' : 'not-sent' });
  }

  /** The error, if any, for the broker's confirm. */
  answered(nack: unknown): RabbitError | undefined {
    if (!nack && !this.returned) return undefined;
    const address = describeAddress(this.message);
    if (nack) {
      const message = `The broker did not take the message to ${address}: a queue is full or unavailable. Other queues may have kept their copy.`;
      return new RabbitError('NACKED', message, { cause: nack });
    }
    const message = `The message to ${address} reached no queue. Declare and bind one, or send with mandatory: false.`;
    return new RabbitError('UNROUTABLE', message, { cause: this.returned?.replyText });
  }

  /** The error for a send that made the broker close its channel. */
  refused(cause: Error): RabbitError {
    const code = replyCodeOf(cause);
    if (code === ReplyCode.notFound) {
      const message = `Exchange "${this.message.exchange}" does not exist. Declare it, or check its name.`;
      return new RabbitError('EXCHANGE_NOT_FOUND', message, { cause });
    }
    return new RabbitError(
      code === ReplyCode.accessRefused ? 'ACCESS_REFUSED' : 'INVALID_MESSAGE',
      `The broker refused the message to ${describeAddress(this.message)}: ${replyTextOf(cause)}`,
      { cause },
    );
  }
}
