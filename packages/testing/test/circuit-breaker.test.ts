import { describe, expect, it } from '@jest/globals';
import { RejectAndDontRequeueError, RetryInterceptorBuilder, Queue } from 'nestjs-warren';
import { z } from 'zod';
import { fail, numbers, seeded, useWork } from './support/listen.js';

const work = useWork();

describe('a dependency that is down for a minute', () => {
  it.each([
    ['no option', 20_000, {}, undefined],
    ['packs', 2000, {}, 50],
    ['batches', 2000, { batch: { size: 100 } }, undefined],
    ['batches of packs', 2000, { batch: { size: 100 } }, 30],
    ['keyed order', 2000, { ordered: { key: (n: number) => n % 100 } }, undefined],
  ])('parks nothing and is spared, with %s', async (_, count, options, pack) => {
    const { kit, send, listen, calls, now, health } = await work(options);
    const done = new Set<number>();
    await send(numbers(count), { pack });
    await listen(async (payload) => {
      await kit.clock.sleep(2);
      if (now() < 60_000) fail();
      for (const n of [payload].flat()) done.add(n);
    });

    await kit.advance(59_990);
    expect(calls.length).toBeGreaterThanOrEqual(10);
    expect(calls.length).toBeLessThan(200);
    expect(await health.report()).toMatchObject({
      status: 'degraded',
      problems: [expect.stringMatching(/work is paused: 10 messages in a row failed.*down/)],
    });
    await kit.advance(6000);

    expect(done.size).toBe(count);
    expect(kit.parked()).toEqual([]);
    expect((await health.report()).status).toBe('up');
  });
});

it.each([
  ['at once', 0, {}],
  ['slowly', 3000, {}],
  ['in batches', 0, { batch: { size: 20, timeout: 50 } }],
])('holds the rest up for a moment at most when one in twenty fails %s', async (_, slowness, options) => {
  const { kit, send, listen, events, now } = await work(options);
  const random = seeded(1);
  const bad = new Set(numbers(1500).filter(() => random() < 0.05));
  const good = new Set<number>();
  let [pausedAt, heldUp] = [Infinity, 0];
  events.on('listener', ({ state }) => {
    if (good.size < 1500 - bad.size) heldUp = Math.max(heldUp, now() - pausedAt);
    pausedAt = state === 'paused' ? now() : Infinity;
  });
  await send(numbers(1500));
  await listen(async (payload) => {
    const fails = [payload].flat().some((n) => bad.has(n));
    await kit.clock.sleep(fails ? slowness : 20);
    if (fails) fail();
    for (const n of [payload].flat()) good.add(n);
  });
  await kit.advance(30_000);

  expect(bad.size).toBeGreaterThan(50);
  expect(good.size).toBe(1500 - bad.size);
  expect(heldUp).toBeLessThanOrEqual(1100);
});

it('opens at the tenth failure in a row, and then tries a fresh message after 1, 2, 4, 5 and 5 s', async () => {
  const retry = RetryInterceptorBuilder.stateless().build();
  const { kit, send, listen, calls, state } = await work({ concurrency: 2, prefetch: 50, retry });
  await listen(fail);
  await send(numbers(9));
  await kit.advance(0);
  expect(state()).toBe('consuming');
  await send([9]);
  await kit.advance(0);
  expect(state()).toBe('paused');

  await send([10, 11, 12, 13, 14]);
  await kit.advance(17_000);

  expect(calls.slice(10).map(({ payload, at }) => [payload, at])).toEqual([
    [10, 1000],
    [11, 3000],
    [12, 7000],
    [13, 12_000],
    [14, 17_000],
  ]);
  expect(kit.messages('work')).toEqual([]);
});

it('tries one at a time, and uses no attempt for it', async () => {
  const { kit, send, listen, calls } = await work({ circuitBreaker: { failures: 1 } });
  await listen(() => kit.clock.sleep(10_000).then(fail));
  await send([0, 1]);
  await kit.advance(60_000);

  expect(calls.map(({ at }) => at)).toEqual([0, 0, 11_000, 23_000, 37_000, 52_000]);
  expect(calls.filter(({ attempt }) => attempt > 1)).toEqual([]);
  await kit.advance(2000);
});

it.each([{}, { batch: { size: 5 } }, { ackMode: 'manual' as const }])(
  'closes at the first success, and lets the rest go at once, with %j',
  async (options) => {
    const { kit, send, listen, now, state } = await work({ ...options, circuitBreaker: { failures: 1 } });
    const done: number[] = [];
    await send(numbers(5));
    await listen((payload, context) => {
      if (now() < 2000) fail();
      const succeed = () => [done.push(...[payload].flat()), context.ack?.()];
      if (context.ack) void kit.clock.sleep(1).then(succeed);
      else succeed();
    });
    await kit.advance(4100);

    expect(state()).toBe('consuming');
    expect(done).toHaveLength(5);
  },
);

it('parks a bad message among good ones, even if one failure opens it', async () => {
  const { kit, send, listen, state } = await work({ circuitBreaker: { failures: 1 } });
  await listen((it) => it === 'bad' && fail());
  await send(['bad']);
  for (const n of numbers(10)) {
    await kit.advance(6000);
    await send([n]);
  }
  await kit.advance(6000);

  expect([state(), kit.parked()]).toMatchObject(['consuming', [{ payload: 'bad', attempts: 3 }]]);
});

it('does not count failures with a success between them, or later attempts', async () => {
  const { kit, send, listen, events } = await work({ concurrency: 1, circuitBreaker: { failures: 2 } });
  const states: string[] = [];
  await listen((n) => kit.clock.sleep(1).then(() => n % 2 && fail()));
  events.on('listener', ({ state }) => states.push(state));
  await send(numbers(21));
  await kit.idle();

  expect(kit.parked()).toHaveLength(10);
  expect(states).toEqual([]);
});

it.each([
  ['invalid messages', { schema: z.string() }, new Error('down'), {}],
  ['rejections', {}, new RejectAndDontRequeueError(), {}],
  [
    'errors that are not retried',
    { retry: RetryInterceptorBuilder.stateful().retryOn(RangeError).build() },
    new Error('down'),
    {},
  ],
  [
    'requests',
    { retry: RetryInterceptorBuilder.stateless().build() },
    new Error('down'),
    { replyTo: 'answers' },
  ],
  ['retry: false', { retry: false as const }, new Error('down'), {}],
  ['circuitBreaker: false', { circuitBreaker: false }, new Error('down'), {}],
])('stays closed for %s', async (_, options, error, properties) => {
  const { kit, template, listen, state } = await work(options, {}, [new Queue('answers')]);
  await listen(() => Promise.reject(error));
  await template.convertAndSendAll('', 'work', numbers(15), properties);
  await kit.advance(3100);

  expect(state()).toBe('consuming');
  expect(kit.parked().length + kit.messages('answers').length).toBe(15);
});

it('gives way after 15 minutes, until the next success', async () => {
  const { kit, send, listen, state } = await work();
  await listen((n) => n === 'good' || fail());
  await send(numbers(30));
  await kit.advance(899_000);
  expect([state(), kit.parked().length]).toEqual(['paused', 0]);
  await kit.advance(5000);
  expect([state(), kit.parked().length]).toEqual(['consuming', 30]);

  await send(numbers(30));
  await kit.advance(4000);
  expect(kit.parked()).toHaveLength(60);

  await kit.deliver('', 'work', 'good');
  await send(numbers(30));
  await kit.advance(4000);
  expect([state(), kit.parked().length]).toEqual(['paused', 60]);
});

it('gives way in time also if the listener was restarted on an empty queue', async () => {
  const { kit, send, listen, state, registry } = await work({
    circuitBreaker: { failures: 1, maxOpenTime: 9000 },
  });
  await listen(fail);
  await send([0]);
  await kit.advance(0);
  await registry.stop('work');
  kit.clear();
  await registry.start('work');
  expect(state()).toBe('paused');
  await kit.advance(9000);

  expect(state()).toBe('consuming');
});

it('opens when calls hang past their timeout', async () => {
  const { send, listen, events } = await work({ timeout: 10, concurrency: 10 }, { shutdownTimeout: 10 });
  const paused = new Promise((resolve) =>
    events.on('listener', (it) => it.state === 'paused' && resolve(it)),
  );
  await send(numbers(100));
  await listen(() => new Promise(() => {}));

  expect(await paused).toMatchObject({ reason: expect.stringMatching(/10 messages in a row.*timeout/) });
});

it('opens no more deliveries while retries in the process hold 64 MiB', async () => {
  const inflated = Buffer.alloc(8 * 2 ** 20);
  const { kit, send, listen, calls } = await work({
    retry: RetryInterceptorBuilder.stateless().build(),
    circuitBreaker: false,
    concurrency: 2,
    prefetch: 30,
    afterReceivePostProcessors: [
      { postProcessMessage: () => ({ body: inflated, properties: { contentType: 'text/plain' } }) },
    ],
  });
  await send(numbers(30));
  await listen(fail);
  await kit.advance(500);

  expect(calls.length).toBeGreaterThanOrEqual(8);
  expect(calls.length).toBeLessThanOrEqual(8 + 2);
});
