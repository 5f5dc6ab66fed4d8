import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { stringify } from 'lossless-json';
import { MemoryIdempotencyStore, Queue, type ListenerOptions, type MessageContext } from 'nestjs-warren';
import { DeadLetterModule, DeadLetterService } from 'nestjs-warren/dead-letters';
import { field, publishRaw, rawReader } from './support/frames.js';
import { quickRetry, useHarness } from './support/harness.js';
import { Inbox } from './support/inbox.js';

const h = useHarness();

/** A listener that fails each call, so that its messages are retried once and then parked. */
async function failing(options: ListenerOptions = {}) {
  const calls = new Inbox<{ payload: any; context: MessageContext }>();
  const parked = new Inbox();
  const app = await h.boot([], {}, { imports: [DeadLetterModule] });
  app.events.on('parked', parked.push);
  const retry = quickRetry('stateful', 2).build();
  await app.registry.register(
    { id: 'work', queues: new Queue('work'), retry, circuitBreaker: false, ...options },
    (payload, context) => {
      calls.push({ payload, context });
      throw new Error('no');
    },
  );
  const replay = (limit: number) => app.app.get(DeadLetterService).replay('work.dlq', { limit });
  return { ...app, calls, parked, replay, take: await rawReader(h) };
}

const HEADERS: [string | number[], Buffer][] = [
  ['id', field.long(1234567890123456789n)],
  ['small', field.long(5n)],
  ['whole', field.double(2)],
  ['raw', field.string([0xff, 0x00, 0x81])],
  ['born', field.timestamp(-86_400n)],
  [[0xc3], field.array([field.float(0.1), field.table([['!', field.long(-(2n ** 63n))]])])],
];

it("keeps each header's value and wire type through retry, parking and replay", async () => {
  const { calls, parked, replay, take } = await failing();
  const timestamp = 1_798_848_000_123_456_789n;

  await publishRaw(h, 'work', '1', {
    headers: HEADERS,
    messageId: [0xff, 1],
    correlationId: [0x80],
    timestamp,
  });
  await parked.take(1);
  await replay(1);
  await parked.take(2);

  const copy = await take('work.dlq');
  expect(HEADERS.filter(([name, value]) => !copy.has(name, value))).toEqual([]);
  expect([copy.has([0x80]), copy.has([0xff, 1], field.timestamp(timestamp).subarray(1))]).toEqual([
    true,
    true,
  ]);
  expect(copy.properties.headers).not.toHaveProperty('x-warren-dropped');
  expect(calls.items.map(({ context }) => context.headers)).toMatchObject(
    Array(4).fill({ id: '1234567890123456789', small: 5, whole: 2, born: { value: -86_400 } }),
  );
});

it("keeps them on the copy of a pack's member", async () => {
  const { take } = await failing();
  const headers = [...HEADERS, ['springBatchFormat', field.string('lengthHeader4')] as (typeof HEADERS)[0]];

  await publishRaw(h, 'work', Buffer.from([0, 0, 0, 1, 0x37]), { headers, messageId: [0xff] });

  const copy = await take('work.dlq');
  expect(HEADERS.filter(([name, value]) => !copy.has(name, value))).toEqual([]);
  expect([copy.body.toString(), copy.has([0xff, ...Buffer.from(':0')])]).toEqual(['7', true]);
});

it('keeps them when looking at a dead letter renews it', async () => {
  await (
    await h.raw()
  ).assertQueue('dead', { arguments: { 'x-queue-type': 'quorum', 'x-delivery-limit': 0 } });
  const { app, take } = await failing();
  const headers = [...HEADERS, ['retry-count', field.long(3n)] as (typeof HEADERS)[0]];

  await publishRaw(h, 'dead', '1', { headers });
  await app.get(DeadLetterService).list('dead');

  const copy = await take('dead');
  expect(headers.filter(([name, value]) => !copy.has(name, value))).toEqual([]);
});

it("answers a duplicate with the first reply's headers", async () => {
  const headers = { signature: Buffer.of(0xff), id: 2n ** 60n };
  const converter = {
    fromMessage: () => 1,
    toMessage: () => ({ body: Buffer.from('1'), properties: { headers } }),
  };
  const { registry } = await h.boot([new Queue('replies')], {
    idempotencyStore: new MemoryIdempotencyStore(),
  });
  await registry.register({ id: 'work', queues: new Queue('work'), idempotent: true, converter }, () => 1);
  const take = await rawReader(h);

  for (const _ of ['first', 'duplicate']) {
    await h.publish('', 'work', '1', { messageId: 'm', replyTo: 'replies' });
    const { has } = await take('replies');
    expect([has('signature', field.string([0xff], 'x')), has('id', field.long(2n ** 60n))]).toEqual([
      true,
      true,
    ]);
  }
});

it('keeps them through a delay', async () => {
  const { template } = await h.boot([new Queue('work')]);
  const take = await rawReader(h);
  const headers = {
    id: 1234567890123456789n,
    small: 5n,
    whole: { '!': 'double', value: 2 },
    raw: '\udcff\0\udc81',
  };

  await template.convertAndSend('', 'work', 1, { headers, messageId: '\udcff', delay: 400 });

  const { has } = await take('work');
  expect(HEADERS.slice(0, 4).filter(([name, value]) => !has(name, value))).toEqual([]);
  expect(has([0xff])).toBe(true);
});

it('keeps what came, whatever a handler does to its payload and headers', async () => {
  const { registry } = await h.boot();
  const options = {
    id: 'work',
    queues: new Queue('work'),
    retry: quickRetry().build(),
    payloadType: Buffer as any,
  };
  await registry.register(options, (bytes: Buffer, { headers }: any) => {
    bytes.fill(0);
    headers.tenant = 'other';
    throw new Error('no');
  });

  await h.publish('', 'work', 'body', { headers: { tenant: 'acme' } });

  const { content, properties } = await h.take('work.dlq');
  expect([content.toString(), properties.headers!.tenant]).toEqual(['body', 'acme']);
});

it('tells ids of raw bytes apart, and answers with the bytes that came', async () => {
  const keys: unknown[] = [];
  const { registry } = await h.boot([new Queue('replies')], {
    idempotencyStore: new MemoryIdempotencyStore(),
  });
  await registry.register({ id: 'work', queues: new Queue('work'), idempotent: true }, (_, context) =>
    keys.push(context.idempotencyKey!.toWellFormed()),
  );
  const take = await rawReader(h);

  const replies = [];
  for (const id of [[0xff, 1], [0xfe, 1], [...Buffer.from('\ufffd\x01')], Array(255).fill(0x80), [0xff, 1]]) {
    await publishRaw(h, 'work', '1', { messageId: id, correlationId: id, replyTo: 'replies' });
    const { body, has, properties } = await take('replies');
    expect(has(id)).toBe(true);
    replies.push([body.toString(), properties.messageId]);
  }

  expect(replies.map(([answer]) => answer)).toEqual(['1', '2', '3', '4', '1']);
  expect([new Set(keys).size, new Set(replies.map(([, id]) => id)).size]).toEqual([4, 4]);
});

it('finds random JSON and random header tables unchanged after handling, retry, parking and replay', async () => {
  const key = fc.oneof(
    fc.string({ unit: 'grapheme' }),
    fc.constantFrom('__proto__', 'constructor', 'toJSON', 'then', '!', '0'),
  );
  const long = fc.bigInt({ min: 2n ** 53n, max: 10n ** 30n }).chain((it) => fc.constantFrom(it, -it));
  const double = fc.double({ noNaN: true, min: -1e15, max: 1e15 }).map((it) => it + 0);
  const { json } = fc.letrec<{ json: unknown }>((tie) => ({
    json: fc.oneof(
      { maxDepth: 4 },
      fc.oneof(
        long,
        double,
        fc.maxSafeInteger(),
        fc.string({ unit: 'binary' }),
        fc.boolean(),
        long.map((it) => `:${it}`),
      ),
      fc.array(tie('json'), { maxLength: 4 }),
      fc.array(fc.tuple(key, tie('json')), { maxLength: 4 }).map((entries) => Object.fromEntries(entries)),
    ),
  }));
  const bytes = (length?: number) => fc.uint8Array({ minLength: length ?? 0, maxLength: length ?? 8 });
  const sizes = { b: 1, B: 1, s: 2, u: 2, I: 4, i: 4, l: 8, T: 8, D: 5, V: 0 };
  const name = fc.oneof(key, bytes()).map((it) => Buffer.from(it));
  const { entries } = fc.letrec<{ entries: [Buffer, Buffer][]; value: Buffer }>((tie) => ({
    entries: fc.uniqueArray(fc.tuple(name, tie('value')), {
      maxLength: 5,
      selector: ([it]) => it.toString('hex'),
    }),
    value: fc.oneof(
      { maxDepth: 3 },
      fc.oneof(
        ...Object.entries(sizes).map(([tag, size]) => bytes(size).map((it) => field.fixed(tag, it))),
        fc.oneof(double, fc.integer(), fc.constant(-0)).map(field.double),
        fc.float({ noNaN: true, noDefaultInfinity: true }).map(field.float),
        fc.bigInt({ min: -9n, max: 9n }).map(field.long),
        fc.tuple(name, fc.constantFrom('S', 'x')).map(([it, tag]) => field.string(it, tag)),
      ),
      fc.array(tie('value'), { maxLength: 3 }).map(field.array),
      // JavaScript would move a name that is a number to the front, which means nothing to AMQP.
      tie('entries').map((all) => field.table(all.filter(([it]) => !/^\d+$/.test(it.toString())))),
    ),
  }));
  const sent = fc.sample(fc.record({ json, entries }), { seed: 20_270_102, numRuns: 150 });
  const { calls, parked, replay, take } = await failing();

  for (const [n, it] of sent.entries()) {
    await publishRaw(h, 'work', stringify(it.json)!, { headers: it.entries, messageId: `${n}` });
  }
  await parked.take(sent.length);
  await replay(sent.length);
  await parked.take(2 * sent.length);

  const asDigits = (_: string, value: unknown) => (typeof value === 'bigint' ? String(value) : value);
  expect(calls.items).toHaveLength(4 * sent.length);
  for (const { payload, context } of calls.items) {
    expect(JSON.stringify(payload)).toBe(
      JSON.stringify(sent[Number(context.properties.messageId)]!.json, asDigits),
    );
  }
  for (const _ of sent) {
    const { body, properties, has } = await take('work.dlq');
    const original = sent[properties.messageId]!;
    expect(body.toString()).toBe(stringify(original.json));
    expect(original.entries.filter(([name, value]) => !has(name, value))).toEqual([]);
  }
});
