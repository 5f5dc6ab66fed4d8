// Header tables as bytes, for values that amqplib can neither write nor read exactly.
import { connect } from 'amqplib';
import { until } from '#servers';
import type { Harness } from './harness.js';

type Bytes = string | Buffer | number[];

const short = (bytes: Bytes) => Buffer.concat([Buffer.of(Buffer.from(bytes).length), Buffer.from(bytes)]);

function sized(bytes: Buffer) {
  const size = Buffer.alloc(4);
  size.writeUInt32BE(bytes.length);
  return Buffer.concat([size, bytes]);
}

function fixed(tag: string, size: number, write: (bytes: Buffer) => unknown) {
  const bytes = Buffer.alloc(size);
  write(bytes);
  return Buffer.concat([Buffer.from(tag), bytes]);
}

const entriesOf = (entries: [Bytes, Buffer][]) =>
  sized(Buffer.concat(entries.flatMap(([name, value]) => [short(name), value])));

/** A field's tag and value. */
export const field = {
  fixed: (tag: string, bytes: Uint8Array) => Buffer.concat([Buffer.from(tag), bytes]),
  long: (value: bigint) => fixed('l', 8, (it) => it.writeBigInt64BE(value)),
  timestamp: (value: bigint) => fixed('T', 8, (it) => it.writeBigInt64BE(value)),
  double: (value: number) => fixed('d', 8, (it) => it.writeDoubleBE(value)),
  float: (value: number) => fixed('f', 4, (it) => it.writeFloatBE(value)),
  string: (bytes: Bytes, tag = 'S') => field.fixed(tag, sized(Buffer.from(bytes))),
  array: (items: Buffer[]) => field.fixed('A', sized(Buffer.concat(items))),
  table: (entries: [Bytes, Buffer][]) => field.fixed('F', entriesOf(entries)),
};

export interface RawProperties {
  headers?: [Bytes, Buffer][];
  correlationId?: Bytes;
  replyTo?: Bytes;
  messageId?: Bytes;
  timestamp?: bigint;
}

/** Publishes to a queue with exactly these bytes as its properties. */
export async function publishRaw(
  h: Harness,
  queue: string,
  body: string | Buffer,
  properties: RawProperties,
) {
  const { headers, correlationId, replyTo, messageId, timestamp } = properties;
  const parts: [number, Buffer | undefined][] = [
    [0x2000, headers && entriesOf(headers)],
    [0x400, correlationId ? short(correlationId) : undefined],
    [0x200, replyTo ? short(replyTo) : undefined],
    [0x80, messageId ? short(messageId) : undefined],
    [0x40, timestamp === undefined ? undefined : field.timestamp(timestamp).subarray(1)],
  ];
  const head = Buffer.alloc(14);
  head.writeUInt16BE(60);
  head.writeBigUInt64BE(BigInt(Buffer.byteLength(body)), 4);
  head.writeUInt16BE(
    parts.reduce((flags, [flag, bytes]) => (bytes ? flags | flag : flags), 0),
    12,
  );
  const channel: any = await h.raw();
  const { connection, ch } = channel;
  const payload = sized(Buffer.concat([head, ...parts.flatMap(([, bytes]) => bytes ?? [])]));
  connection.sendMethod(ch, (60 << 16) + 40, { exchange: '', routingKey: queue });
  connection.channels[ch].buffer.write(Buffer.concat([Buffer.of(2, ch >> 8, ch), payload, Buffer.of(0xce)]));
  connection.sendContent(ch, Buffer.from(body));
  await new Promise((resolve) => channel.pushConfirmCallback(resolve));
}

/** Returns a function that takes a queue's next message, with all the bytes that the broker sent for it. */
export async function rawReader(h: Harness) {
  const model = await connect(h.url, { noDelay: true });
  h.defer(() => model.close());
  const channel = await model.createChannel();
  const chunks: Buffer[] = [];
  (model.connection as any).stream.on('data', (chunk: Buffer) => chunks.push(chunk));
  return async (queue: string) => {
    const message: any = await until(() => channel.get(queue, { noAck: true }), {
      what: `a message in ${queue}`,
    });
    const bytes = Buffer.concat(chunks.splice(0));
    const has = (name: Bytes, value = Buffer.alloc(0)) => bytes.includes(Buffer.concat([short(name), value]));
    return { body: message.content as Buffer, properties: message.properties, bytes, has };
  };
}
