// amqplib's encoder cannot write all that a copy must keep, and it allocates each frame outside Node's buffer pool.
import { MAX_HEADER_BYTES } from '../../message/encodable.js';
import type { AddressedMessage, MessageHeaders, MessageProperties } from '../../message/message.js';
import { bytesOf } from '../../message/wire.js';
import { flagOf, Frame, NUMBERS, PAYLOAD_START, PROPERTIES, usualTag, type NumberTag } from './types.js';

/** amqplib's way to state a wire type. */
interface Typed {
  '!': string;
  value: unknown;
}

const BASIC_CLASS = 60;
const PUBLISH_METHOD = 40;
const FRAME_END = Buffer.of(0xce);
/** The address and all properties but the headers take less than the 4 KiB. */
const MOST_BYTES = MAX_HEADER_BYTES + 4096;

const TAGS = new Map(
  Object.entries(NUMBERS).flatMap(([tag, [, , ...names]]) =>
    names.map((name): [string, NumberTag] => [name, tag as NumberTag]),
  ),
);

/** The flags and properties of a header frame. */
export function writeProperties(properties: MessageProperties): Buffer {
  const writer = new Writer();
  writer.properties(properties);
  return Buffer.from(writer.written());
}

/** The frames of a publish, in one buffer. Without `withBody`, the caller writes the body's frames. */
export function writePublish(
  channel: number,
  { exchange, routingKey, body, properties }: AddressedMessage,
  mandatory: boolean,
  withBody: boolean,
  frameMax: number,
): Buffer {
  const writer = new Writer();
  let start = writer.beginFrame(Frame.method, channel);
  writer.uint16(BASIC_CLASS).uint16(PUBLISH_METHOD).uint16(0);
  writer.shortString(exchange).shortString(routingKey).uint8(Number(mandatory));
  writer.endFrame(start);

  start = writer.beginFrame(Frame.header, channel);
  // The weight, and the upper half of the body's size, are 0.
  writer.uint16(BASIC_CLASS).uint16(0).uint32(0).uint32(body.length);
  // Consumers on amqplib count on a table of headers, which its publishers always send.
  writer.properties(properties, properties.headers ?? {});
  // Only a body can be split into frames, and the broker closes the connection on one that is too large.
  const size = writer.endFrame(start);
  if (size > frameMax) {
    throw new RangeError(
      `Its headers and properties take ${size} bytes, and the broker's frame_max is ${frameMax}. Move large values to the body, or raise that.`,
    );
  }

  if (!withBody) return Buffer.from(writer.written());
  writer.uint8(Frame.body).uint16(channel).uint32(body.length);
  return Buffer.concat([writer.written(), body, FRAME_END]);
}

/** Shared by all writers, each of which is done before the next begins. */
const bytes = Buffer.allocUnsafeSlow(2 * MOST_BYTES);

class Writer {
  private offset = 0;

  /** A view, which the next writer overwrites. */
  written(): Buffer {
    // A string or a copy that does not fit is cut off without an error.
    if (this.offset > MOST_BYTES) throw new RangeError(`The properties take over ${MOST_BYTES} bytes.`);
    return bytes.subarray(0, this.offset);
  }

  beginFrame(type: number, channel: number): number {
    return this.uint8(type).uint16(channel).beginSized();
  }

  /** Returns the size of the whole frame. */
  endFrame(start: number): number {
    this.endSized(start).uint8(FRAME_END[0] as number);
    return PAYLOAD_START + this.offset - start;
  }

  uint8(value: number): this {
    this.offset = bytes.writeUInt8(value, this.offset);
    return this;
  }

  uint16(value: number): this {
    this.offset = bytes.writeUInt16BE(value, this.offset);
    return this;
  }

  uint32(value: number): this {
    this.offset = bytes.writeUInt32BE(value, this.offset);
    return this;
  }

  shortString(text: string): this {
    const start = ++this.offset;
    this.raw(text);
    bytes.writeUInt8(this.offset - start, start - 1);
    return this;
  }

  properties(it: MessageProperties, headers = it.headers): void {
    // As in `PROPERTIES`. Spelt out, because reading them by name would make every access a slow one.
    const values = [
      it.contentType,
      it.contentEncoding,
      headers,
      it.deliveryMode,
      it.priority,
      it.correlationId,
      it.replyTo,
      it.expiration,
      it.messageId,
      it.timestamp,
      it.type,
      it.userId,
      it.appId,
      it.clusterId,
    ];
    const start = (this.offset += 2);
    let flags = 0;
    values.forEach((value, index) => {
      if (value === undefined) return;
      flags |= flagOf(index);
      const name = PROPERTIES[index];
      if (name === 'headers') this.table(value as MessageHeaders);
      else if (name === 'deliveryMode' || name === 'priority') this.uint8(value as number);
      else if (name === 'timestamp') this.long(value);
      else this.shortString(String(value as string));
    });
    bytes.writeUInt16BE(flags, start - 2);
  }

  /** Leaves room for the size of what follows, and returns where that starts. */
  private beginSized(): number {
    return (this.offset += 4);
  }

  private endSized(start: number): this {
    bytes.writeUInt32BE(this.offset - start, start - 4);
    return this;
  }

  private raw(value: string | Buffer): void {
    if (typeof value !== 'string') this.offset += value.copy(bytes, this.offset);
    else if (value.isWellFormed()) this.offset += bytes.write(value, this.offset);
    else this.raw(bytesOf(value));
  }

  private long(value: unknown): void {
    this.offset = bytes.writeBigInt64BE(BigInt(value as string), this.offset);
  }

  private number(tag: NumberTag, value: unknown): void {
    const [, method] = NUMBERS[tag];
    this.tag(tag);
    if (method === 'BigInt64BE') this.long(value);
    else if (method === 'BigUInt64BE')
      this.offset = bytes.writeBigUInt64BE(BigInt(value as string), this.offset);
    else this.offset = bytes[`write${method}`](value as number, this.offset);
  }

  private table(fields: MessageHeaders): void {
    const start = this.beginSized();
    for (const [name, value] of Object.entries(fields)) {
      if (value !== undefined) this.shortString(name).field(value);
    }
    this.endSized(start);
  }

  private tag(tag: string): this {
    return this.uint8(tag.charCodeAt(0));
  }

  private longString(tag: 'S' | 'x', value: string | Buffer): void {
    const start = this.tag(tag).beginSized();
    this.raw(value);
    this.endSized(start);
  }

  private array(items: unknown[]): void {
    const start = this.tag('A').beginSized();
    for (const item of items) this.field(item);
    this.endSized(start);
  }

  private field(given: unknown): void {
    if (given === null) this.tag('V');
    else if (Buffer.isBuffer(given)) this.longString('x', given);
    else if (Array.isArray(given)) this.array(given);
    else if (typeof given !== 'object' || !Object.hasOwn(given, '!')) this.typed(typeof given, given);
    else this.typed((given as Typed)['!'], (given as Typed).value);
  }

  private typed(type: string, value: unknown): void {
    if (type === 'string') this.longString('S', value as string);
    else if (type === 'boolean') this.tag('t').uint8(Number(value));
    else if (type === 'object' || type === 'table') this.tag('F').table(value as MessageHeaders);
    else if (type === 'decimal') {
      const { places, digits } = value as { places: number; digits: number };
      this.tag('D').uint8(places).uint32(digits);
    } else {
      const tag = type === 'number' ? usualTag(value as number) : TAGS.get(type);
      if (!tag) throw new TypeError(`AMQP has no type "${type}".`);
      this.number(tag, value);
    }
  }
}
