import { expect, it, jest } from '@jest/globals';
import { connect } from 'amqplib';
import fc from 'fast-check';
import { AmqplibFrames } from '../src/connection/amqplib-frames.js';
import { AmqplibSocket } from '../src/connection/amqplib-socket.js';
import { STRING_PROPERTIES } from '../src/message/encodable.js';
import { useHarness } from './support/harness.js';
import { numbers } from './support/values.js';

const h = useHarness();

it("finds amqplib's socket, and writes a turn's frames in one call", async () => {
  const model = await connect(h.url, { noDelay: true });
  h.defer(() => model.close());
  const socket = new AmqplibSocket(model);
  const channel = await model.createChannel();
  const { stream } = model.connection as any;
  const [single, joined] = [jest.spyOn(stream, '_write'), jest.spyOn(stream, '_writev')];

  for (const n of numbers(50)) channel.publish('', 'nowhere', Buffer.from([n]));
  await socket.flushed();

  expect([single.mock.calls.length, joined.mock.calls.map(([chunks]: any) => chunks.length)]).toEqual([
    0,
    [50],
  ]);
});

it('writes the bytes that amqplib writes, for any message that amqplib can write', async () => {
  const model = await connect(`${h.url}?frameMax=8192`);
  h.defer(() => model.close());
  const frames = new AmqplibFrames(model);
  const channel: any = await model.createChannel();
  const write = jest
    .spyOn((model.connection as any).channels[channel.ch].buffer, 'write')
    .mockReturnValue(true);
  h.defer(async () => write.mockRestore());
  const written = (publish: () => void) => {
    write.mockClear();
    publish();
    return Buffer.concat(write.mock.calls.flat() as Buffer[]).toString('hex');
  };

  const text = fc.string({ unit: 'binary' });
  const { table } = fc.letrec<{ table: Record<string, unknown>; value: unknown }>((tie) => ({
    table: fc.dictionary(
      text.filter((it) => it !== '!'),
      tie('value'),
      { maxKeys: 4 },
    ),
    value: fc.oneof(
      { depthSize: 'small' },
      fc.oneof(text, fc.boolean(), fc.constant(null), fc.integer(), fc.maxSafeInteger()),
      fc.double({ noNaN: true, min: 0.5, max: 1e12 }),
      fc.uint8Array().map((it) => Buffer.from(it)),
      fc.array(tie('value'), { maxLength: 3 }),
      tie('table'),
    ),
  }));
  const strings = STRING_PROPERTIES.filter((name) => name !== 'clusterId');
  const properties = fc.record(
    {
      ...Object.fromEntries(strings.map((name) => [name, text])),
      headers: table,
      deliveryMode: fc.constantFrom(1, 2),
      priority: fc.nat(255),
      expiration: fc.nat(),
      timestamp: fc.maxSafeNat(),
    },
    { requiredKeys: [] },
  );
  const body = fc.constantFrom(0, 1, 300, 8184, 8185, 20_000).map((size) => Buffer.alloc(size, size % 251));
  const message = fc.record({ exchange: text, routingKey: text, body, properties });

  fc.assert(
    fc.property(message, fc.boolean(), (it, mandatory) => {
      expect(written(() => frames.publish(channel, it, mandatory))).toBe(
        written(() => channel.publish(it.exchange, it.routingKey, it.body, { ...it.properties, mandatory })),
      );
    }),
    { seed: 7, numRuns: 300 },
  );
});

it('refuses headers that do not fit a frame, which would close the connection', async () => {
  const model = await connect(`${h.url}?frameMax=8192`);
  model.on('error', () => {});
  h.defer(() => model.close().catch(() => {}));
  const frames = new AmqplibFrames(model);
  const channel = await model.createConfirmChannel();
  const publish = (length: number) => {
    const properties = { headers: { a: 'x'.repeat(length) } };
    frames.publish(channel, { exchange: '', routingKey: 'nowhere', body: Buffer.of(1), properties }, false);
  };

  expect(() => publish(8160)).toThrow("take 8193 bytes, and the broker's frame_max is 8192");
  publish(8159);
  await channel.waitForConfirms();
});
