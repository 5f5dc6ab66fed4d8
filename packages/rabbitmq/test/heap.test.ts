import { gzipSync } from 'node:zlib';
import { expect, it, jest } from '@jest/globals';
import { Queue } from 'nestjs-warren';
import { useConsumers, watchParked, type Consumers, type ListenerSetup } from './support/consumer-process.js';
import type { Harness } from './support/harness.js';
import { Inbox } from './support/inbox.js';
import { numbers } from './support/values.js';

// The sizes are scaled down with the heap, so that running out takes little time.
const heapMegabytes = 48;
const queue = { type: 'classic', singleActiveConsumer: true } as const;
const json = { contentType: 'application/json' };

jest.setTimeout(120_000);
const withConsumers = useConsumers();

async function consume(h: Harness, consumers: Consumers, count: number, work: ListenerSetup) {
  const [handled, parked] = [new Inbox(), await watchParked(h, 'work')];
  const deaths = await consumers.restartUntil(
    () => new Set(handled.items).size + parked.items.length >= count,
    handled,
    { listeners: { work: { queue, ...work } }, heapMegabytes },
  );
  return { deaths, parked: parked.items.map(({ properties }) => properties.messageId) };
}

it.concurrent(
  'parks a body that exhausts the heap when it is parsed for its key',
  withConsumers(async (h, consumers) => {
    const { template } = await h.boot([new Queue('work', queue)]);
    await template.convertAndSend('', 'work', 1);
    await h.publish('', 'work', `[${'{},'.repeat(1_000_000)}{}]`, { ...json, messageId: 'huge' });
    await template.convertAndSend('', 'work', 2);

    const { deaths, parked } = await consume(h, consumers, 3, { keyed: true });

    expect(parked).toEqual(['huge']);
    expect(deaths).toBeLessThanOrEqual(8);
    expect(await h.depth('work.crashes')).toBe(0);
  }),
);

it.concurrent(
  'handles 30 small gzip bodies that would not all fit once inflated',
  withConsumers(async (h, consumers) => {
    await h.boot([new Queue('work', queue)]);
    for (const n of numbers(30)) {
      const body = gzipSync(JSON.stringify({ name: 'x'.repeat(n + 1), filler: ' '.repeat(4e6) }));
      await h.publish('', 'work', body, { ...json, contentEncoding: 'gzip' });
    }

    const { deaths, parked } = await consume(h, consumers, 30, { keyed: true });

    expect([parked, deaths]).toEqual([[], 0]);
  }),
);

it.concurrent(
  'unpacks a pack only when there is a slot for it',
  withConsumers(async (h, consumers) => {
    const { template } = await h.boot([new Queue('work', queue)]);
    await template.convertAndSendAll('', 'work', numbers(64_000), { pack: 500 });

    expect(await consume(h, consumers, 64_000, { workTime: 0, options: { ordered: false } })).toEqual({
      deaths: 0,
      parked: [],
    });
  }),
);

it.concurrent(
  'decodes a large body only when there is a slot for it',
  withConsumers(async (h, consumers) => {
    const { template } = await h.boot([new Queue('work', queue)]);
    const filler = ' '.repeat(500_000);
    await template.convertAndSendAll(
      '',
      'work',
      numbers(128).map((name) => ({ name, filler })),
    );

    const options = { concurrency: 16, prefetch: 128 };
    expect(await consume(h, consumers, 128, { workTime: 20, options })).toEqual({ deaths: 0, parked: [] });
  }),
);

it.concurrent(
  'parks none of the good bodies that only together exhaust the heap',
  withConsumers(async (h, consumers) => {
    const { template } = await h.boot([new Queue('work', queue)]);
    const filler = numbers(150_000).map(() => ({}));
    await template.convertAndSendAll(
      '',
      'work',
      numbers(8).map((name) => ({ name, filler })),
    );

    const { deaths, parked } = await consume(h, consumers, 8, { workTime: 400, options: { ordered: false } });

    expect(parked).toEqual([]);
    expect(deaths).toBeGreaterThan(0);
  }),
);
