import { randomUUID } from 'node:crypto';
import { invalidMessage } from '../support/errors.js';
import { ignore, isThenable } from '../support/maybe-promise.js';

/** A message's headers: strings, finite numbers, bigints, booleans, null, Buffers, and arrays and objects of these. */
export type MessageHeaders = Record<string, unknown>;

/** The AMQP properties of a message. */
export interface MessageProperties {
  contentType?: string;
  contentEncoding?: string;
  headers?: MessageHeaders;
  /** 2 is persistent, the default; 1 is transient. */
  deliveryMode?: number;
  priority?: number;
  correlationId?: string;
  replyTo?: string;
  /** How long the message may wait in a queue. The broker delivers it as a string. */
  expiration?: number | string;
  messageId?: string;
  /** Seconds since 1970, as AMQP defines it. */
  timestamp?: number;
  type?: string;
  userId?: string;
  appId?: string;
  /** Deprecated by AMQP, and kept on copies. */
  clusterId?: string;
}

/** Bytes and their properties. */
export interface Message {
  body: Buffer;
  properties: MessageProperties;
}

export interface Address {
  exchange: string;
  routingKey: string;
}

/** A message with the address that it is, or was, sent to. */
export interface AddressedMessage extends Message, Address {}

/** A message as a queue delivered it. */
export interface ReceivedMessage extends AddressedMessage {
  redelivered: boolean;
  deliveryTag: number;
}

/** A message that the broker could not route. */
export interface ReturnedMessage extends AddressedMessage {
  replyCode: number;
  replyText: string;
}

/** Changes a message just before it is sent or just after it is received. Synchronous, so order is kept. */
export interface MessagePostProcessor {
  postProcessMessage(message: Message): Message;
}

export function postProcess(message: Message, processors: readonly MessagePostProcessor[]): Message {
  for (const processor of processors) {
    message = processor.postProcessMessage(message);
    if (ArrayBuffer.isView(message?.body)) continue;
    if (isThenable(message)) message.then(ignore, ignore);
    throw invalidMessage(
      `The post-processor ${processor.constructor?.name} must return { body: Buffer, properties }, and must not be async.`,
    );
  }
  return message;
}

/** Adds headers; one set to `undefined` is left off the wire. */
export function withHeaders({ body, properties }: Message, headers: MessageHeaders): Message {
  return { body, properties: mergeProperties(properties, { headers }) };
}

export function addressed(
  { exchange, routingKey }: Address,
  { body, properties }: Message,
): AddressedMessage {
  return { exchange, routingKey, body, properties };
}

export function describeAddress({ exchange, routingKey }: Address): string {
  return exchange === '' ? `queue "${routingKey}"` : `exchange "${exchange}" with key "${routingKey}"`;
}

/**
 * `over`, and `under` where that is silent. Spelt out: V8 gives each spread that adds a key a shape of its own,
 * and reading such objects cost a fifth of a send.
 */
export function mergeProperties(under: MessageProperties, over: MessageProperties): MessageProperties {
  return {
    contentType: over.contentType ?? under.contentType,
    contentEncoding: over.contentEncoding ?? under.contentEncoding,
    headers:
      under.headers && over.headers ? { ...under.headers, ...over.headers } : (over.headers ?? under.headers),
    deliveryMode: over.deliveryMode ?? under.deliveryMode,
    priority: over.priority ?? under.priority,
    correlationId: over.correlationId ?? under.correlationId,
    replyTo: over.replyTo ?? under.replyTo,
    expiration: over.expiration ?? under.expiration,
    messageId: over.messageId ?? under.messageId,
    timestamp: over.timestamp ?? under.timestamp,
    type: over.type ?? under.type,
    userId: over.userId ?? under.userId,
    appId: over.appId ?? under.appId,
    clusterId: over.clusterId ?? under.clusterId,
  };
}

/** Fills in what every message of ours has: persistence, an id and a time. */
export function stamp(properties: MessageProperties): MessageProperties {
  properties.deliveryMode ??= 2;
  properties.messageId ??= randomUUID();
  properties.timestamp ??= Math.floor(Date.now() / 1000);
  return properties;
}
