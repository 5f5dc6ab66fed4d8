import { invalidMessage } from '../support/errors.js';
import { SHORT_STRING_BYTES } from '../support/text.js';
import type { AddressedMessage, MessageHeaders, MessageProperties } from './message.js';
import { describeOpaque, isInstance, isInvalidDate } from './objects.js';
import { copyOf, isShortString, MAX_HEADER_DEPTH, wireLength } from './wire.js';

/** What a consumer on amqplib can publish again, since it encodes headers in a buffer of this size. */
export const MAX_HEADER_BYTES = 65_536;
/** The longest time to live that RabbitMQ accepts: ten years. */
export const MAX_TTL = 315_360_000_000;
/** A tag and eight bytes. */
const LARGEST_SCALAR = 9;

export const STRING_PROPERTIES = [
  'contentType',
  'contentEncoding',
  'correlationId',
  'replyTo',
  'messageId',
  'type',
  'userId',
  'appId',
  'clusterId',
] as const;

/** Refuses a message that would close a channel or a connection. */
export function assertEncodable(message: AddressedMessage): void {
  inWireForm(message);
}

/** The message with its headers as a driver takes them. It refuses what `assertEncodable` refuses. */
export function inWireForm(message: AddressedMessage): AddressedMessage {
  const { exchange, routingKey, body, properties } = message;
  if (!Buffer.isBuffer(body)) throw invalidMessage('A message body must be a Buffer.');
  assertShortString('The exchange', exchange);
  assertShortString('The routing key', routingKey);
  if (!routingKey.isWellFormed()) throw invalidMessage('The routing key must be well-formed text.');
  assertProperties(properties);
  if (properties.headers === undefined) return message;
  const normalizer = new HeaderNormalizer();
  const headers = normalizer.headers(properties.headers);
  if (normalizer.bytes > MAX_HEADER_BYTES) {
    throw invalidMessage(
      `The headers take ${normalizer.bytes} bytes, and at most ${MAX_HEADER_BYTES} fit. Move large values to the body.`,
    );
  }
  return { exchange, routingKey, body, properties: { ...properties, headers } };
}

/** The most bytes that one header takes on the wire; infinite if it cannot be written. */
export function headerBytes(name: string, value: unknown): number {
  const normalizer = new HeaderNormalizer();
  try {
    normalizer.headers({ [name]: value });
    return normalizer.bytes;
  } catch {
    return Infinity;
  }
}

// Spelt out, because a loop over the names would make every access a slow one on the send path.
function assertProperties(it: MessageProperties): void {
  if (it.contentType !== undefined) assertShortString('contentType', it.contentType);
  if (it.contentEncoding !== undefined) assertShortString('contentEncoding', it.contentEncoding);
  if (it.correlationId !== undefined) assertShortString('correlationId', it.correlationId);
  if (it.replyTo !== undefined) assertShortString('replyTo', it.replyTo);
  if (it.messageId !== undefined) assertShortString('messageId', it.messageId);
  if (it.type !== undefined) assertShortString('type', it.type);
  if (it.userId !== undefined) assertShortString('userId', it.userId);
  if (it.appId !== undefined) assertShortString('appId', it.appId);
  if (it.clusterId !== undefined) assertShortString('clusterId', it.clusterId);
  if (it.deliveryMode !== undefined) assertInteger('deliveryMode', it.deliveryMode, 2);
  if (it.priority !== undefined) assertInteger('priority', it.priority, 255);
  // On a copy, a timestamp that a number cannot hold is a bigint.
  if (it.timestamp !== undefined && !Number.isSafeInteger(it.timestamp) && !isLong(it.timestamp)) {
    throw invalidMessage('timestamp must be a whole number of seconds.');
  }
  if (it.expiration !== undefined) {
    assertInteger('expiration', /^\d+$/.test(String(it.expiration)) ? Number(it.expiration) : NaN, MAX_TTL);
  }
}

const HALF_A_PAIR = 'text with half of a surrogate pair';

const isLong = (value: unknown): boolean => typeof value === 'bigint' && BigInt.asIntN(64, value) === value;

function assertShortString(what: string, value: unknown): void {
  if (isShortString(value)) return;
  const bytes = typeof value === 'string' && wireLength(value);
  const found = bytes === Infinity ? HALF_A_PAIR : bytes ? `${bytes} bytes long` : typeof value;
  throw invalidMessage(`${what} must be a string of at most ${SHORT_STRING_BYTES} bytes, but is ${found}.`);
}

export function assertInteger(what: string, value: number, max: number): void {
  if (Number.isInteger(value) && value >= 0 && value <= max) return;
  throw invalidMessage(`${what} must be a whole number from 0 to ${max}.`);
}

/** Copies headers, counting their bytes, and converts or refuses what AMQP has no type for. */
class HeaderNormalizer {
  bytes = 0;

  headers(headers: MessageHeaders): MessageHeaders {
    if (typeof headers !== 'object' || headers === null || Symbol.iterator in headers) {
      throw invalidMessage('headers must be a plain object.');
    }
    for (const name of ['CC', 'BCC']) {
      if (headers[name] !== undefined && !Array.isArray(headers[name])) {
        throw invalidMessage(`The header "${name}" must be a list of routing keys.`);
      }
    }
    return this.table(headers, undefined, 0);
  }

  private table(table: object, header: string | undefined, depth: number): MessageHeaders {
    const copy: MessageHeaders = { ...table };
    this.bytes += 4;
    for (const name of Object.keys(copy)) {
      if (copy[name] === undefined) continue;
      assertShortString('A header name', name);
      this.bytes += 1 + wireLength(name);
      copy[name] = this.value(copy[name], header ?? name, depth + 1);
    }
    return copy;
  }

  private value(value: unknown, header: string, depth: number): unknown {
    if (depth > MAX_HEADER_DEPTH) throw refuse(header, `more than ${MAX_HEADER_DEPTH} levels`);
    if (typeof value === 'object' && value !== null) return this.object(value, header, depth);
    if (typeof value === 'string') {
      this.bytes += 5 + wireLength(value);
      if (this.bytes === Infinity) throw refuse(header, HALF_A_PAIR);
      return value;
    }
    this.bytes += LARGEST_SCALAR;
    // The broker closes the connection on these.
    if (typeof value === 'number' && !Number.isFinite(value)) throw refuse(header, String(value));
    if (isLong(value)) return { '!': 'long', value: String(value as bigint) };
    if (typeof value === 'number' || typeof value === 'boolean' || value === null) return value;
    throw refuse(header, typeof value === 'bigint' ? 'more than 64 bits' : `a value of type ${typeof value}`);
  }

  private object(value: object, header: string, depth: number): unknown {
    if (Object.hasOwn(value, '!'))
      return this.typed(value as { '!': unknown; value: unknown }, header, depth);
    this.bytes += 5;
    if (Array.isArray(value)) return Array.from(value, (item) => this.value(item, header, depth + 1));
    if (ArrayBuffer.isView(value)) {
      this.bytes += value.byteLength;
      return copyOf(value);
    }
    const { toJSON } = value as { toJSON?: unknown };
    if (typeof toJSON === 'function') {
      const written: unknown = toJSON.call(value);
      if (isInvalidDate(value, written)) throw refuse(header, 'an invalid date');
      return this.value(written, header, depth + 1);
    }
    if (isInstance(value) && (Symbol.iterator in value || describeOpaque(value))) {
      throw refuse(header, `a ${value.constructor.name}`);
    }
    return this.table(value, header, depth);
  }

  /** amqplib's way to state a wire type, in which it also gives a table that has the key "!". */
  private typed(
    { '!': type, value }: { '!': unknown; value: unknown },
    header: string,
    depth: number,
  ): unknown {
    if (type === 'table') return { '!': type, value: this.table(value as object, header, depth) };
    if (type === 'string' || type === 'object') return this.value(value, header, depth);
    // As it would be written: a float has a smaller range than a number.
    const written = type === 'float' ? Math.fround(Number(value)) : Number(value);
    if (type !== 'decimal' && !Number.isFinite(written)) throw refuse(header, String(written));
    this.bytes += LARGEST_SCALAR;
    // A time before 1970 is read as a negative one, and goes back as it came.
    const negative = type === 'timestamp' && Number(value) < 0;
    return { '!': type, value: negative ? String(BigInt.asUintN(64, BigInt(value as number))) : value };
  }
}

function refuse(header: string, what: string): Error {
  return invalidMessage(
    `The header "${header}" holds ${what}, which AMQP cannot carry. Send it as a string.`,
  );
}
