import { inflated } from './gzip.js';
import type { Message } from './message.js';

/** A class, as a payload's type. */
export type PayloadClass<T = unknown> = abstract new (...args: never[]) => T;

/** What a converter may need to know about the message that it makes. */
export interface ConversionContext {
  routingKey: string;
  /** The `type` property, if the sender gave one. */
  type?: string;
  /** Set on a request, to its correlation id. */
  requestId?: string;
  /** Set on a reply, to the request that it answers. */
  request?: Message;
}

/** What a handler answered. */
export type Reply = { value: unknown } | { error: string; cause?: unknown };

/** Turns payloads into messages and back. Only the first two methods are needed. */
export interface MessageConverter {
  toMessage(payload: unknown, context: ConversionContext): Message;
  /** `type` is what the handler asks for, if known. Throw if the body cannot be read: it is then parked. */
  fromMessage(message: Message, type?: PayloadClass): unknown;
  /** The name that `@RabbitHandler({ type })` matches, for a format that keeps it in the body. */
  typeOf?(message: Message): string | undefined;
  /** Makes a reply, for a format whose replies differ from its other messages. */
  toReply?(reply: Reply): Message;
  /** Reads a reply. `more` says that another part follows; a last part with no value keeps the one before. */
  fromReply?(message: Message): Reply & { more?: boolean };
}

export const wantsBytes = (type: unknown): boolean => type === Buffer || type === Uint8Array;

/** A message's payload. The body is inflated first, unless the bytes that came are what is asked for. */
export function payloadOf(message: Message, converter: MessageConverter, type?: PayloadClass): unknown {
  return converter.fromMessage(wantsBytes(type) ? message : inflated(message), type);
}
