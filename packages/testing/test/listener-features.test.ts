import { AsyncLocalStorage } from 'node:async_hooks';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { Injectable, Module } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import {
  MemoryIdempotencyStore,
  Queue,
  RABBIT_DRIVER,
  RABBIT_INSTRUMENTATION,
  RabbitModule,
  RetryAfterError,
  RetryInterceptorBuilder,
  type AdviceFunction,
  type Instrumentation,
  type Message,
  type MessageContext,
  type OutboxBroker,
} from 'nestjs-warren';
import { RabbitTestKit } from 'nestjs-warren/testing';
import { until } from '#servers';
import { z } from 'zod';
import { useKitApps } from './support/boot.js';
import { fail, numbers, useWork } from './support/listen.js';

const boot = useKitApps();
const work = useWork();
/** The logger is the process's, and may be told how many lines an earlier test left out. */
const isOwn = (line: string) => line.startsWith('work ');
const shapes = [
  ['single messages', {}, undefined],
  ['packs', {}, 2],
  ['batches', { batch: { size: 2 } }, undefined],
] as const;

describe('order', () => {
  it.each([undefined, 3])(
    'holds behind a failing message, at waits that grow to a minute (pack: %s)',
    async (pack) => {
      const { kit, send, listen, calls, now, health } = await work({ ordered: true });
      await send(['created', 'paid'], { pack, messageId: 'm' });
      await listen((it) => it === 'created' && now() < 200_000 && fail());
      await kit.advance(199_000);

      expect(calls.map(({ at }) => at / 1000)).toEqual([0, 1, 3, 7, 15, 31, 63, 123, 183]);
      expect(await health.report()).toMatchObject({
        status: 'degraded',
        problems: [expect.stringMatching(/work is blocked: message m:[\w:]+ keeps failing.*down/)],
      });
      await kit.idle();
      expect(calls.slice(-2).map(({ payload }) => payload)).toEqual(['created', 'paid']);
      expect([kit.parked(), (await health.report()).status]).toEqual([[], 'up']);
    },
  );

  it('blocks only the key, until an operator parks the message by its id or as the oldest', async () => {
    const { kit, template, listen, registry, state } = await work({
      ordered: { key: (it: string) => it[0] },
    });
    const done: string[] = [];
    await listen((it) => (/a1|b1/.test(it) ? fail() : done.push(it)));
    for (const it of ['a1', 'b1', 'c1', 'a2', 'b2', 'c2'])
      await template.convertAndSend('', 'work', it, { messageId: it });
    await kit.advance(5000);
    expect([done, state()]).toEqual([['c1', 'c2'], 'blocked']);

    expect(await registry.park('work', 'a2')).toBe(false);
    expect(await registry.park('work', 'b1')).toBe(true);
    await kit.advance(0);
    expect([done.slice(2), state()]).toEqual([['b2'], 'blocked']);
    expect(await registry.park('work')).toBe(true);
    await kit.idle();

    expect([done.slice(2), state()]).toEqual([['b2', 'a2'], 'consuming']);
    expect(kit.parked()).toMatchObject([{ payload: 'b1', attempts: 3, error: 'down' }, { payload: 'a1' }]);
    expect(await registry.park('work')).toBe(false);
  });

  it.each([
    ['fails', false, [{ attempts: 2, error: 'failure 2' }]],
    ['succeeds', true, []],
  ])('lets a running call end before parking, which %s', async (_, succeeds, parked) => {
    const { kit, send, listen, registry } = await work({ ordered: true });
    await listen(async (_, { attempt }) => {
      await kit.clock.sleep(100);
      if (attempt === 1 || !succeeds) throw new Error(`failure ${attempt}`);
    });
    await send([0]);
    await kit.advance(1150);
    const parking = registry.park('work');
    await kit.idle();

    expect(await parking).toBe(!succeeds);
    expect(kit.parked()).toMatchObject(parked);
  });

  it('repeats the later messages of a key too, when a pack that another key holds up goes back', async () => {
    const { kit, send, listen, calls, registry } = await work({ ordered: { key: (it: string) => it[0] } });
    await send(['a1', 'b1'], { pack: 2 });
    await send(['b2', 'c1'], { pack: 2 });
    await send(['c2', 'c3', 'd1']);
    await listen((it, { redelivered }) => it === 'a1' && !redelivered && fail());
    await kit.advance(100);
    expect(calls).toHaveLength(7);
    await registry.stop('work');
    await registry.start('work');
    await kit.idle();

    const of = (key: string) => calls.flatMap(({ payload }) => (payload[0] === key ? payload : [])).join();
    expect(['b', 'c', 'd'].map(of)).toEqual(['b1,b2,b1,b2', 'c1,c2,c3,c1,c2,c3', 'd1']);
  });

  it('parks a message that waits for the circuit breaker', async () => {
    const { kit, send, listen, registry } = await work({ ordered: true, circuitBreaker: { failures: 1 } });
    await listen((n) => n === 0 && fail());
    await send([0, 1]);
    await kit.advance(1500);

    expect(await registry.park('work')).toBe(true);
    await kit.idle();
    expect([kit.parked().length, kit.messages('work'), registry.get('work')?.state]).toEqual([
      1,
      [],
      'consuming',
    ]);
  });

  const queues = new Queue('work', { singleActiveConsumer: true });
  const twice = RetryInterceptorBuilder.stateful().maxAttempts(2).backOffOptions(500, 1, 500);
  const retry = twice.build();

  it.each([
    ['a retry in listenerDefaults', {}, { listenerDefaults: { retry } }],
    ['a retry in a factory', { containerFactory: 'f' }, { containerFactories: { f: { retry } } }],
    ['concurrency: 1', { concurrency: 1 }, { listenerDefaults: { retry } }],
  ])('holds with %s', async (_, options, module) => {
    const { kit, send, listen, calls, now } = await work({ ...options, queues }, module);
    await send(['created', 'paid']);
    await listen((it) => it === 'created' && now() < 5000 && fail());
    await kit.idle();

    expect(calls.map(({ payload, at }) => `${payload} ${at}`)).toEqual([
      ...[0, 500, 1500, 3500, 7500].map((at) => `created ${at}`),
      'paid 7500',
    ]);
  });

  it.each([
    ['a retry beside `ordered`', { retry, ordered: true }, 2],
    ['a default that forbids a second call', { retry: false as const }, 1],
    ['a default retry that leaves this error out', { retry: twice.retryOn(RangeError).build() }, 1],
  ])('gives way to %s', async (_, listenerDefaults, attempts) => {
    const { kit, listen } = await work({ queues }, { listenerDefaults });
    await listen(fail);
    await kit.deliver('', 'work', 0);

    expect(kit.parked()).toMatchObject([{ attempts }]);
  });

  it.each([
    [{ concurrency: 2 }, 1],
    [{ concurrency: 1, retry }, 1],
    [{ concurrency: 1, batch: { size: 2 } }, 1],
    [{ concurrency: 2, ordered: false }, 0],
  ])('is off with %j, and the log warns unless that is stated', async (options, count) => {
    const { app, kit, send, listen } = await work({ ...options, queues });
    const warnings: string[] = [];
    app.useLogger({ log() {}, error() {}, warn: (line: string) => warnings.push(line) });
    await listen(fail);
    await send([0]);
    await kit.idle();

    expect(kit.parked()).toHaveLength(1);
    expect(warnings.filter((it) => it.startsWith('work keeps no order'))).toHaveLength(count);
  });

  it('gives way to a stated retry and to an invalid message, and says so', async () => {
    const retry = RetryInterceptorBuilder.stateless().build();
    const { app, kit, send, listen, calls } = await work({ ordered: true, retry, schema: z.number() });
    const errors: string[] = [];
    app.useLogger({ log() {}, warn() {}, error: (line: string) => isOwn(line) && errors.push(line) });
    await listen((n) => n === 0 && fail());
    await send([0, 'invalid', 1]);
    await kit.idle();

    expect(calls.map(({ payload }) => payload)).toEqual([0, 0, 0, 1]);
    expect(errors).toEqual(Array(2).fill(expect.stringContaining('later messages now pass it')));
  });
});

describe('RetryAfterError', () => {
  describe.each(['stateful', 'stateless'] as const)('with a %s retry', (mode) => {
    it.each(shapes)('comes no sooner and uses no attempt, for %s', async (_, options, pack) => {
      const retry = RetryInterceptorBuilder[mode]().build();
      const { kit, send, listen, calls, now } = await work({
        ...options,
        retry,
        circuitBreaker: { failures: 1 },
      });
      await send([0, 1], { pack });
      await listen(() => now() < 25_000 && Promise.reject(new RetryAfterError(5000)));
      await kit.idle();

      const times = calls.filter(({ payload }) => [payload].flat().includes(1)).map(({ at }) => at);
      const wait = mode === 'stateful' ? 8192 : 5000;
      expect(times).toEqual(numbers(Math.ceil(25_000 / wait) + 1).map((n) => n * wait));
      expect([calls.filter(({ attempt }) => attempt > 1), kit.parked()]).toEqual([[], []]);
    });
  });

  it('needs a few queues for any number of waits', async () => {
    const { kit, send, listen, calls } = await work();
    const asked = new Set<number>();
    await send(numbers(200).map((n) => n * n * 90 - 50));
    await listen((wait) => asked.has(wait) || (asked.add(wait) && Promise.reject(new RetryAfterError(wait))));
    await kit.idle();

    expect(calls.slice(200).filter(({ payload, at }) => at >= Math.max(payload, 128))).toHaveLength(200);
    expect(() => kit.messages('?')).toThrow(/There are: work, work.dlq(, work\.retry\.\d+){10,16}\.$/);
  });

  it.each([NaN, Infinity, undefined])('is an ordinary failure with a delay of %s', async (delay) => {
    const { kit, listen } = await work();
    await listen(() => Promise.reject(new RetryAfterError(delay as number)));
    await kit.deliver('', 'work', 0);

    expect(kit.parked()).toMatchObject([{ attempts: 3 }]);
  });
});

describe('rateLimit', () => {
  const rateLimit = { max: 2, duration: 1000 };

  it.each(shapes)('spaces the calls for %s, and uses no attempt', async (_, options, pack) => {
    const { kit, send, listen, calls } = await work({ ...options, rateLimit, concurrency: 4 });
    await send(numbers('batch' in options ? 12 : 6), { pack });
    await listen(() => {});
    await kit.idle();

    expect(calls.map(({ at, attempt }) => [at, attempt])).toEqual(
      [0, 0, 1000, 1000, 2000, 2000].map((at) => [at, 1]),
    );
  });

  it.each([undefined, 100])(
    'takes only what it may start in five minutes (prefetch: %s)',
    async (prefetch) => {
      const { kit, send, listen, admin } = await work({ prefetch, rateLimit: { max: 1, duration: 60_000 } });
      await send(numbers(20));
      await listen(() => {});
      await kit.advance(1000);

      expect(await admin.getQueueInfo('work')).toMatchObject({ messageCount: 20 - 1 - 5 });
    },
  );

  it('holds no transaction while it waits, and spends nothing on a duplicate', async () => {
    const memory = new MemoryIdempotencyStore();
    const opened: number[] = [];
    const { kit, send, listen, calls, now } = await work(
      { rateLimit, idempotent: { key: (n: number) => n }, concurrency: 1 },
      { idempotencyStore: { runOnce: (claim, run) => (opened.push(now()), memory.runOnce(claim, run)) } },
    );
    await send([0, 0, 0, 1, 2]);
    await listen(() => {});
    await kit.idle();

    expect(calls.map(({ at }) => at)).toEqual([0, 0, 1000]);
    expect(opened).toEqual([0, 0, 0, 0, 1000]);
  });

  it('gets back what a lost delivery held in a store that never answers', async () => {
    const memory = new MemoryIdempotencyStore();
    let asked = 0;
    const { kit, send, listen, calls, registry } = await work(
      { rateLimit: { max: 1, duration: 1000 }, idempotent: true },
      {
        shutdownTimeout: 20,
        idempotencyStore: {
          runOnce: (claim, run) => (asked++ ? memory.runOnce(claim, run) : new Promise(() => {})),
        },
      },
    );
    await send([0]);
    await listen(() => {});
    await registry.stop('work');
    await registry.start('work');
    await kit.idle();

    expect([asked, calls.length]).toEqual([2, 1]);
  });
});

describe('adviceChain', () => {
  const storage = new AsyncLocalStorage<string | undefined>();
  const withId: AdviceFunction = ({ properties }, proceed) => storage.run(properties.messageId, proceed);

  it('runs functions, objects and providers around each attempt, the first outermost', async () => {
    const seen: string[] = [];
    const around = (name: string) => async (context: MessageContext, proceed: () => Promise<void>) => {
      seen.push(`${name}${context.attempt}`);
      await proceed().catch((error) => seen.push(`${name} saw ${error.message}`));
    };
    @Injectable()
    class Provider {
      private readonly name = 'p';
      invoke(context: MessageContext, proceed: () => Promise<void>) {
        return around(this.name)(context, proceed);
      }
    }
    const { kit, listen } = await work(
      { adviceChain: [around('f'), { invoke: around('o') }, Provider] },
      {},
      [Provider],
    );
    await listen((_, { attempt }) => attempt === 1 && fail());
    await kit.deliver('', 'work', 0);

    expect(seen).toEqual(['f1', 'o1', 'p1', 'p saw down', 'f2', 'o2', 'p2']);
  });

  it('adds up over defaults, factory and listener, and runs repeated advice once', async () => {
    const seen: string[] = [];
    const [a, b, c, d] = ['a', 'b', 'c', 'd'].map(
      (name): AdviceFunction =>
        (_, proceed) => (seen.push(name), proceed()),
    );
    const { kit, listen } = await work(
      { containerFactory: 'f', adviceChain: [c!, a!, d!] },
      { listenerDefaults: { adviceChain: [a!] }, containerFactories: { f: { adviceChain: [b!] } } },
    );
    await listen(() => {});
    await kit.deliver('', 'work', 0);

    expect(seen).toEqual(['a', 'b', 'c', 'd']);
  });

  it.each<[string, AdviceFunction, () => unknown, RegExp]>([
    ['swallows the failure', (_, proceed) => proceed().catch(() => {}), fail, /down/],
    ['does not await', (_, proceed) => void proceed(), fail, /down/],
    ['does not proceed', () => {}, () => {}, /without calling proceed/],
    ['throws after a success', (_, proceed) => proceed().then(fail), () => {}, /down/],
  ])('cannot ack by advice that %s', async (_, advice, handler, error) => {
    const { kit, listen } = await work({ adviceChain: [advice] });
    await listen(handler);
    await kit.deliver('', 'work', 0);

    expect(kit.parked()).toMatchObject([{ attempts: 3, error: expect.stringMatching(error) }]);
  });

  it.each(shapes)('covers the log lines and events of %s', async (_, options, pack) => {
    const retry = RetryInterceptorBuilder.stateful().maxAttempts(2).build();
    const { app, kit, send, listen, events } = await work({ ...options, retry, adviceChain: [withId] });
    const seen: unknown[][] = [];
    const log = (line: string) =>
      isOwn(line) && seen.push([/at message (\S+),/.exec(line)?.[1], storage.getStore()]);
    app.useLogger({ log() {}, warn: log, error: log });
    for (const name of ['retry', 'parked'] as const)
      events.on(name, (it) => seen.push([it.messageId, storage.getStore()]));
    await send([0, 1], { pack });
    await listen(fail);
    await kit.idle();

    expect(seen).toHaveLength(8);
    expect(seen.filter(([id, store]) => !id || id !== store)).toEqual([]);
  });

  it('runs a batch, and each half of one, in the context of its first member', async () => {
    const { kit, send, listen } = await work({ batch: { size: 4 }, adviceChain: [withId] });
    const firsts: unknown[][] = [];
    await send(numbers(4));
    await listen((list, [first]) => {
      firsts.push([first.properties.messageId, storage.getStore()]);
      if (list.length > 1) fail();
    });
    await kit.idle();

    expect(firsts).toHaveLength(7);
    expect(firsts.filter(([id, store]) => id !== store)).toEqual([]);
  });

  it.each([{ rateLimit: { max: 1, duration: 100 } }, { batch: { size: 2 }, prefetch: 6 }])(
    "does not start one message in another's context, with %j",
    async (options) => {
      const inherited: unknown[] = [];
      const look: AdviceFunction = (_, proceed) => (inherited.push(storage.getStore()), proceed());
      const { kit, send, listen } = await work({ ...options, concurrency: 1, adviceChain: [look, withId] });
      await send(numbers(6));
      await listen(() => kit.clock.sleep(1));
      await kit.idle();

      expect(inherited).toEqual(Array(6).fill(undefined));
    },
  );

  it('handles a member that advice kept from its batch, when the others were invalid', async () => {
    const late: AdviceFunction = async ({ headers }, proceed) => {
      if (headers.late) await kit.clock.sleep(2000);
      await proceed();
    };
    const { kit, template, listen, calls } = await work({
      batch: { size: 2 },
      concurrency: 1,
      schema: z.number(),
      adviceChain: [late],
    });
    await template.convertAndSend('', 'work', 'invalid');
    await template.convertAndSend('', 'work', 1, { headers: { late: true } });
    await listen(() => {});
    await kit.idle();

    expect(calls.map(({ payload }) => payload)).toEqual([[1]]);
  });
});

it('shows sends and attempts to every instrumentation, once each', async () => {
  const seen: string[] = [];
  const [a, b] = ['a', 'b'].map((name): Instrumentation => ({
    send: () => () => void seen.push(`${name} sent`),
    attempt: (_, run) => (seen.push(`${name} attempt`), run()),
  }));
  const modules = [a, b, a].map((useValue) => {
    @Module({ providers: [{ provide: RABBIT_INSTRUMENTATION, useValue }] })
    class Observer {}
    return Observer;
  });
  const kit = new RabbitTestKit();
  const { registry, template } = await boot(kit, [], {}, { imports: modules });
  await registry.register({ id: 'work', queues: new Queue('work') }, () => void seen.push('handler'));
  await template.convertAndSend('', 'work', 0);
  await kit.idle();

  expect(seen.toSorted()).toEqual(['a attempt', 'a sent', 'b attempt', 'b sent', 'handler']);
});

it.each<[string, (app: Awaited<ReturnType<typeof boot>>) => Promise<unknown>]>([
  ['starts a listener', ({ registry }) => registry.start('other')],
  ['sends with a delay', ({ template }) => template.convertAndSend('', 'other', 0, { delay: 1 })],
  ['sends in a transaction', ({ template }) => template.convertAndSend('', 'other', 0, { transaction: {} })],
])('moves no delayed message and relays nothing with autoStartup off, until the app %s', async (_, act) => {
  const kit = new RabbitTestKit({ keepOutbox: true });
  const sender = await boot(kit, [new Queue('work')]);
  await sender.template.convertAndSend('', 'work', 'due', { delay: 5000 });
  await sender.app.close();
  let relay!: OutboxBroker;
  const outbox = { start: async (it: OutboxBroker) => void (relay = it), add: async () => {} };
  const script = await boot(kit, [], { outbox, listenerDefaults: { autoStartup: false } });
  await script.registry.register({ id: 'other', queues: new Queue('other') }, () => {});
  await kit.advance(10_000);
  expect([kit.messages('work').length, relay.canPublish]).toEqual([0, false]);

  await act(script);
  await kit.advance(10_000);

  expect([kit.messages('work').length, relay.canPublish]).toEqual([1, true]);
});

it('moves delayed messages with autoStartup off, once the app serves HTTP or listens on another connection', async () => {
  const listenerDefaults = { autoStartup: false };
  const kit = new RabbitTestKit();
  const delay = async () => {
    const sender = await boot(kit, [new Queue('work')]);
    await sender.template.convertAndSend('', 'work', 'due', { delay: 5000 });
    await sender.app.close();
  };
  await delay();
  const module = await Test.createTestingModule({
    imports: [RabbitModule.forRoot({ urls: undefined, listenerDefaults })],
  })
    .overrideProvider(RABBIT_DRIVER)
    .useValue(kit)
    .compile();
  const server = await module.createNestApplication({ logger: false }).init();
  await server.listen(0, '127.0.0.1');
  await kit.advance(10_000).finally(() => server.close());
  expect(kit.messages('work')).toHaveLength(1);

  await delay();
  const imports = [
    RabbitModule.forRoot({ urls: undefined, name: 'other', delayGroup: 'other', listenerDefaults }),
  ];
  const { registry } = await boot(kit, [], { listenerDefaults }, { imports });
  await registry.register({ id: 'other', connection: 'other', queues: new Queue('other') }, () => {});
  await registry.start('other');
  await kit.advance(10_000);
  expect(kit.messages('work')).toHaveLength(2);
});

describe('a stop', () => {
  it.each(shapes)(
    'aborts context.stopping, whose reason hands back %s with no attempt used',
    async (_, options, pack) => {
      const { kit, send, listen, calls, registry } = await work({ ...options, retry: false });
      await send([0, 1], { pack });
      await listen((_, context) => {
        const { stopping, redelivered } = [context].flat()[0];
        return redelivered || sleep(60_000, undefined, { signal: stopping });
      });
      await until(() => calls.flatMap(({ payload }) => payload).length === 2);
      await registry.stop('work');
      expect(kit.messages('work')).toHaveLength(2);
      await registry.start('work');
      await kit.idle();

      expect(calls.flatMap(({ payload }) => payload)).toEqual([0, 1, 0, 1]);
      expect([calls.filter(({ attempt }) => attempt > 1), kit.parked()]).toEqual([[], []]);
    },
  );

  it('holds from the moment that a handler asks for it', async () => {
    const { kit, send, listen, calls, registry } = await work();
    await send(numbers(5));
    await listen(() => void registry.stop('work'));
    await kit.idle();

    expect([calls.length, kit.messages('work').length]).toEqual([1, 4]);
  });

  it('finishes a pack that an ordered listener has begun, so that nothing repeats', async () => {
    const { kit, send, listen, calls, registry } = await work({ ordered: true });
    await send(numbers(10), { pack: 5 });
    await listen(() => kit.clock.sleep(10));
    await kit.advance(25);
    await Promise.all([registry.stop('work'), kit.idle()]);
    expect(calls).toHaveLength(5);
    await registry.start('work');
    await kit.idle();

    expect(calls.map(({ payload }) => payload)).toEqual(numbers(10));
  });

  it('does not begin a pack that waits for the idempotency store', async () => {
    const memory = new MemoryIdempotencyStore();
    const { kit, send, listen, calls, registry } = await work(
      { idempotent: true },
      {
        idempotencyStore: {
          runOnce: (claim, run) => kit.clock.sleep(100).then(() => memory.runOnce(claim, run)),
        },
      },
    );
    await send(numbers(3), { pack: 3 });
    await listen(() => {});
    await kit.advance(50);
    await Promise.all([registry.stop('work'), kit.idle()]);

    expect([calls, kit.messages('work').length]).toEqual([[], 3]);
  });

  it('forgets the messages that waited behind a handler that never ends', async () => {
    const { kit, send, listen, calls, registry } = await work(
      { ordered: { key: () => 'same' } },
      { shutdownTimeout: 20 },
    );
    await send(['first', ...Array(8).fill('x'.repeat(2 ** 23))]);
    await listen((_, { redelivered }) => redelivered || new Promise(() => {}));
    await registry.stop('work');
    await registry.start('work');
    await kit.idle();

    expect(calls).toHaveLength(10);
  });
});

describe('a batch that fails', () => {
  it('is halved at a pace', async () => {
    const { kit, send, listen, calls } = await work({ batch: { size: 100 }, circuitBreaker: false });
    await send(numbers(100));
    await listen(fail);
    await kit.advance(1000);
    expect(calls.length).toBeGreaterThan(5);
    expect(calls.length).toBeLessThan(25);
    await kit.idle();

    expect(kit.parked()).toHaveLength(100);
  });

  it('does not have its halves wait for the next batch to fill', async () => {
    const { kit, send, listen, calls } = await work({ batch: { size: 8, timeout: 60_000 } });
    await send(numbers(9));
    await listen((list) => list.includes(0) && fail());
    await kit.advance(100);

    expect(calls.map(({ payload }) => payload.length)).toEqual([8, 4, 2, 1, 1, 2, 4]);
  });
});

describe('a failure', () => {
  it.each(shapes)(
    'of %s is parked with its stack, cause, time and host, and its events have the headers',
    async (_, options, pack) => {
      const { kit, template, listen, events } = await work(options);
      const headers: unknown[] = [];
      for (const name of ['retry', 'parked'] as const)
        events.on(name, (it) => headers.push(it.headers.tenant));
      const before = new Date().toISOString();
      await listen(function charge() {
        throw new TypeError('outer', { cause: new RangeError('inner') });
      });
      await template.convertAndSendAll('', 'work', [0, 1], { pack, headers: { tenant: 'acme' } });
      await kit.idle();

      expect(headers).toEqual(Array(6).fill('acme'));
      expect(kit.parked()).toHaveLength(2);
      for (const { headers: it } of kit.parked()) {
        expect(it['x-exception-stacktrace']).toMatch(
          /^TypeError: outer\n +at charge [^]*\nCaused by: RangeError: inner\n +at /,
        );
        expect(it['x-warren-parked-by']).toBe(hostname());
        expect([before, it['x-warren-parked-at'] as string].sort()[0]).toBe(before);
      }
    },
  );

  it('of a member is retried, and stays encrypted, where the app can only decrypt', async () => {
    const flip = ({ body, properties }: Message) => ({
      body: Buffer.from(body.map((byte) => ~byte)),
      properties,
    });
    const { kit, listen, calls } = await work({ afterReceivePostProcessors: [{ postProcessMessage: flip }] });
    const members = ['"good"', '"card"'].flatMap((it) => [Buffer.from([0, 0, 0, 6]), Buffer.from(it)]);
    const { body } = flip({ body: Buffer.concat(members), properties: {} });
    await listen((it) => it === 'card' && fail());
    await kit.deliver('', 'work', body, {
      contentType: 'application/json',
      headers: { springBatchFormat: 'lengthHeader4' },
    });

    expect(calls.map(({ payload }) => payload)).toEqual(['good', 'card', 'card', 'card']);
    expect(kit.parked().map((it) => it.body)).toEqual([body]);
  });
});
