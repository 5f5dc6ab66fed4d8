// amqplib's codec rounds 64-bit integers, forgets wire types and replaces bytes that are not UTF-8. This one
// stands in for it where a message has such values, and where a copy is made.
import { Header } from '../message/headers.js';
import type { MessageHeaders, MessageProperties } from '../message/message.js';
import { define } from '../message/objects.js';
import { bytesOf, MAX_HEADER_DEPTH, stringOf } from '../message/wire.js';

/** amqplib's way to state a wire type. */
interface Typed {
  '!': string;
  value: unknown;
}

/** In the order of their flags and of the frame. */
const PROPERTIES = [
  'contentType',
  'contentEncoding',
  'headers',
  'deliveryMode',
  'priority',
  'correlationId',
  'replyTo',
  'expiration',
  'messageId',
  'timestamp',
  'type',
  'userId',
  'appId',
  'clusterId',
] as const;

/** By tag: the size, the name in Buffer's methods, and the names in amqplib. */
const NUMBERS = {
  b: [1, 'Int8', 'byte', 'int8'],
  B: [1, 'UInt8', 'unsignedbyte', 'uint8'],
  s: [2, 'Int16BE', 'short', 'int16'],
  u: [2, 'UInt16BE', 'unsignedshort', 'uint16'],
  I: [4, 'Int32BE', 'int', 'int32'],
  i: [4, 'UInt32BE', 'unsignedint', 'uint32'],
  l: [8, 'BigInt64BE', 'long', 'int64'],
  T: [8, 'BigUInt64BE', 'timestamp', 'timestamp'],
  f: [4, 'FloatBE', 'float', 'float'],
  d: [8, 'DoubleBE', 'double', 'float64'],
} as const;

type NumberTag = keyof typeof NUMBERS;

const TAGS = new Map(
  Object.entries(NUMBERS).flatMap(([tag, [, , ...names]]) =>
    names.map((name): [string, NumberTag] => [name, tag as NumberTag]),
  ),
);

/** Whether amqplib may have changed something in decoding these. */
export function mayBeMisread(it: MessageProperties): boolean {
  return (it.timestamp ?? 0) > Number.MAX_SAFE_INTEGER || holds(it, isMisread);
}

/** Whether a copy needs the frame: for wire types, and in case the handler changes a header. Our deadline does not. */
export function hasHeadersToKeep({ headers }: MessageProperties): boolean {
  for (const name in headers) if (name !== Header.deadline) return true;
  return false;
}

/** Whether amqplib would change or refuse something in encoding these. */
export function wouldBeMiswritten(it: MessageProperties): boolean {
  return (
    it.clusterId !== undefined ||
    !Number.isSafeInteger(it.timestamp ?? 0) ||
    (it.timestamp ?? 0) < 0 ||
    holds(it, isRawBytes)
  );
}

const isMisread = (value: unknown): boolean =>
  typeof value === 'string'
    ? value.includes('\ufffd')
    : typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER;

const isRawBytes = (value: unknown): boolean => typeof value === 'string' && !value.isWellFormed();

type Test = (value: unknown) => boolean;

// Spelt out, because a loop over the names would make every access a slow one, for each message.
function holds(it: MessageProperties, test: Test): boolean {
  return (
    test(it.contentType) ||
    test(it.contentEncoding) ||
    test(it.correlationId) ||
    test(it.replyTo) ||
    test(it.messageId) ||
    test(it.type) ||
    test(it.userId) ||
    test(it.appId) ||
    test(it.clusterId) ||
    inField(it.headers, test, 0)
  );
}

function inField(value: unknown, test: Test, depth: number): boolean {
  if (typeof value !== 'object') return test(value);
  if (value === null || Buffer.isBuffer(value) || depth > 2 * MAX_HEADER_DEPTH) return false;
  for (const name in value)
    if (test(name) || inField(value[name as keyof object], test, depth + 1)) return true;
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

export function writeProperties(properties: MessageProperties): Buffer {
  let flags = 0;
  const parts = PROPERTIES.flatMap((name, index) => {
    const value = properties[name];
    if (value === undefined) return [];
    flags |= flagOf(index);
    if (name === 'headers') return table(value as MessageHeaders);
    if (name === 'deliveryMode' || name === 'priority') return number('B', value);
    return name === 'timestamp' ? number('l', value) : shortString(String(value as string));
  });
  return Buffer.concat([number('u', flags), ...parts]);
}

const flagOf = (index: number): number => 0x8000 >> index;

/** The type that amqplib gives a bare number. */
function usualTag(value: number): NumberTag {
  if (!Number.isInteger(value) || Math.abs(value) >= 2 ** 63) return 'd';
  const fits = (bits: number): boolean => value >= -(2 ** (bits - 1)) && value < 2 ** (bits - 1);
  return fits(8) ? 'b' : fits(16) ? 's' : fits(32) ? 'I' : 'l';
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

function number(tag: NumberTag, value: unknown): Buffer {
  const [size, method] = NUMBERS[tag];
  const bytes = Buffer.alloc(size);
  if (method === 'BigInt64BE' || method === 'BigUInt64BE') bytes[`write${method}`](BigInt(value as string));
  else bytes[`write${method}`](value as number);
  return bytes;
}

function shortString(text: string): Buffer {
  const bytes = bytesOf(text);
  return Buffer.concat([number('B', bytes.length), bytes]);
}

function sized(parts: Buffer[]): Buffer {
  const bytes = Buffer.concat(parts);
  return Buffer.concat([number('i', bytes.length), bytes]);
}

function table(fields: MessageHeaders): Buffer {
  return sized(
    Object.entries(fields).flatMap(([name, value]) =>
      value === undefined ? [] : [shortString(name), field(value)],
    ),
  );
}

function field(given: unknown): Buffer {
  const tagged = (tag: string, ...parts: Buffer[]): Buffer => Buffer.concat([Buffer.from(tag), ...parts]);
  if (given === null) return tagged('V');
  if (Buffer.isBuffer(given)) return tagged('x', sized([given]));
  if (Array.isArray(given)) return tagged('A', sized(given.map(field)));
  const { '!': type, value } = Object.hasOwn(Object(given) as object, '!')
    ? (given as Typed)
    : { '!': typeof given, value: given };
  if (type === 'string') return tagged('S', sized([bytesOf(value as string)]));
  if (type === 'boolean') return tagged('t', number('B', Number(value)));
  if (type === 'object' || type === 'table') return tagged('F', table(value as MessageHeaders));
  if (type === 'decimal') {
    const { places, digits } = value as { places: number; digits: number };
    return tagged('D', number('B', places), number('i', digits));
  }
  const tag = type === 'number' ? usualTag(value as number) : TAGS.get(type);
  if (!tag) throw new TypeError(`AMQP has no type "${type}".`);
  return tagged(tag, number(tag, value));
}
