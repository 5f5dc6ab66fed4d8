/** A message's headers: strings, finite numbers, booleans, null, Buffers, and arrays and objects of these. */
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

/** Changes a message just before it is sent or just after it is received. Synchronous, so order is kept. */
export interface MessagePostProcessor {
  postProcessMessage(message: Message): Message;
}

export function postProcess(message: Message, processors: readonly MessagePostProcessor[]): Message {
  for (const processor of processors) message = processor.postProcessMessage(message);
  return message;
}

/** Adds headers; one set to `undefined` is left off the wire. */
export function withHeaders<T extends Message>(message: T, headers: MessageHeaders): T {
  const { properties } = message;
  return { ...message, properties: { ...properties, headers: { ...properties.headers, ...headers } } };
}

export function describeAddress({ exchange, routingKey }: Address): string {
  return exchange === '' ? `queue "${routingKey}"` : `exchange "${exchange}" with key "${routingKey}"`;
}
