// amqplib's decoder rounds 64-bit integers, forgets wire types and replaces bytes that are not UTF-8. This one
// stands in for it where a message has such values, and where a copy is made.
import { Header } from '../../message/headers.js';
import type { MessageHeaders, MessageProperties } from '../../message/message.js';
import { define } from '../../message/objects.js';
import { MAX_HEADER_DEPTH, stringOf } from '../../message/wire.js';
import { flagOf, NUMBERS, PROPERTIES, usualTag, type NumberTag } from './types.js';

/** Whether amqplib may have changed something in decoding these. */
export function mayBeMisread(it: MessageProperties): boolean {
  // Spelt out, because a loop over the names would make every access a slow one, for each message.
  return (
    (it.timestamp ?? 0) > Number.MAX_SAFE_INTEGER ||
    hasLostBytes(it.contentType) ||
    hasLostBytes(it.contentEncoding) ||
    hasLostBytes(it.correlationId) ||
    hasLostBytes(it.replyTo) ||
    hasLostBytes(it.messageId) ||
    hasLostBytes(it.type) ||
    hasLostBytes(it.userId) ||
    hasLostBytes(it.appId) ||
    hasLostBytes(it.clusterId) ||
    isMisreadField(it.headers, 0)
  );
}

const hasLostBytes = (text: string | undefined): boolean => text !== undefined && text.includes('\ufffd');

function isMisreadField(value: unknown, depth: number): boolean {
  if (typeof value === 'string') return hasLostBytes(value);
  if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  if (typeof value !== 'object' || Buffer.isBuffer(value) || depth > 2 * MAX_HEADER_DEPTH) return false;
  for (const name in value)
    if (hasLostBytes(name) || isMisreadField(value[name as keyof object], depth + 1)) return true;
  return false;
}

/** Whether a copy needs the frame: for wire types, and in case the handler changes a header. Our deadline does not. */
export function hasHeadersToKeep({ headers }: MessageProperties): boolean {
  for (const name in headers) if (name !== Header.deadline) return true;
  return false;
}

/**
 * Reads a header frame's flags and properties, of which `decoded` is amqplib's reading. With `forCopy`, numbers
 * keep their wire types. Without, a 64-bit integer that a number cannot hold becomes a string of its digits.
 */
export function readProperties(
  bytes: Buffer,
  decoded: MessageProperties,
  forCopy: boolean,
): MessageProperties {
  const reader = new Reader(bytes, forCopy);
  const flags = reader.take(2).readUInt16BE();
  const read = (name: (typeof PROPERTIES)[number]): unknown => {
    if (name === 'headers') return reader.sized().headers(decoded.headers ?? {});
    if (name === 'deliveryMode' || name === 'priority') return reader.take(1)[0];
    if (name !== 'timestamp') return reader.shortString();
    const seconds = reader.take(8).readBigInt64BE();
    return forCopy && !Number.isSafeInteger(Number(seconds)) ? seconds : Number(seconds);
  };
  return Object.fromEntries(
    PROPERTIES.map((name, index) => [name, flags & flagOf(index) ? read(name) : undefined]),
  );
}

class Reader {
  private offset = 0;

  constructor(
    private readonly bytes: Buffer,
    private readonly forCopy: boolean,
  ) {}

  take(count: number): Buffer {
    return this.bytes.subarray(this.offset, (this.offset += count));
  }

  shortString(): string {
    return stringOf(this.take(this.take(1).readUInt8()));
  }

  sized(): Reader {
    return new Reader(this.take(this.take(4).readUInt32BE()), this.forCopy);
  }

  /** A header that is nested too deeply to be sent again is left as amqplib read it. */
  headers(decoded: MessageHeaders): MessageHeaders {
    return this.table((name) => {
      try {
        return this.field(1);
      } catch {
        return decoded[name];
      }
    });
  }

  private table(read: (name: string) => unknown): MessageHeaders {
    const fields: MessageHeaders = {};
    while (this.offset < this.bytes.length) {
      const name = this.shortString();
      define(fields, name, read(name));
    }
    return fields;
  }

  private field(depth: number): unknown {
    const tag = this.take(1).toString('latin1');
    if (tag === 'V') return null;
    if (tag === 't') return this.take(1)[0] !== 0;
    if (tag === 'D')
      return { '!': 'decimal', value: { places: this.take(1)[0], digits: this.take(4).readUInt32BE() } };
    if (!'SxAF'.includes(tag)) return this.number(tag === 'L' ? 'l' : (tag as NumberTag));
    const inner = this.sized();
    if (tag === 'S') return stringOf(inner.bytes);
    if (tag === 'x') return inner.bytes;
    if (depth > MAX_HEADER_DEPTH) throw new RangeError('The header is nested too deeply.');
    if (tag === 'A') return inner.array(depth);
    const fields = inner.table(() => inner.field(depth + 1));
    return Object.hasOwn(fields, '!') ? { '!': 'table', value: fields } : fields;
  }

  array(depth: number): unknown[] {
    const items: unknown[] = [];
    while (this.offset < this.bytes.length) items.push(this.field(depth + 1));
    return items;
  }

  private number(tag: NumberTag): unknown {
    const [size, method, name] = NUMBERS[tag];
    const read = this.take(size)[`read${method}`]();
    // A time before 1970 comes as a very large one.
    const exact = tag === 'T' && !this.forCopy ? BigInt.asIntN(64, read as bigint) : read;
    const value =
      typeof exact === 'number' || Number.isSafeInteger(Number(exact)) ? Number(exact) : String(exact);
    const usual = typeof value === 'number' && usualTag(value) === tag && !Object.is(value, -0);
    return tag === 'T' || (this.forCopy && !usual) ? { '!': name, value } : value;
  }
}
