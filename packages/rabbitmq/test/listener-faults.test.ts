import { describe, expect, it } from '@jest/globals';
import { Catch, Injectable, type ArgumentsHost } from '@nestjs/common';
import { APP_FILTER, APP_GUARD, APP_INTERCEPTOR } from '@nestjs/core';
import {
  AnonymousQueue,
  FanoutExchange,
  MemoryIdempotencyStore,
  Queue,
  RabbitListener,
  SendTo,
  type IdempotencyStore,
  type MessageContext,
  type MessageRecoverer,
} from 'nestjs-warren';
import { until } from '#servers';
import { proxyFor } from './support/faults.js';
import { quickRetry, useHarness } from './support/harness.js';
import { gate, Inbox } from './support/inbox.js';
import { numbers } from './support/values.js';

const h = useHarness();
const queues = new Queue('work');
const single = new Queue('work', { singleActiveConsumer: true });

function fail(): never {
  throw new Error('down');
}

it.each([false, true])('lets the event loop turn between busy handlers (async: %s)', async (isAsync) => {
  const { template, registry } = await h.boot([queues]);
  await template.convertAndSendAll('', 'work', numbers(10));
  const turned = new Inbox<boolean>();
  let hasTurned = true;
  await registry.register({ id: 'work', queues }, () => {
    turned.push(hasTurned);
    hasTurned = false;
    setImmediate(() => (hasTurned = true));
    for (const end = performance.now() + 8; performance.now() < end;);
    return isAsync ? Promise.resolve() : undefined;
  });

  // The second call may come before this test's own callback, in the same turn.
  expect((await turned.take(10)).join()).not.toContain('false,false');
});

it("prefetches only what its rate limit lets start well within the queue's own consumer timeout", async () => {
  const impatient = new Queue('work', { arguments: { 'x-consumer-timeout': 600_000 } });
  const { template, registry } = await h.boot([impatient]);
  await template.convertAndSendAll('', 'work', numbers(20));
  const [started, hold] = [gate(), gate()];
  h.defer(hold.open);
  const rateLimit = { max: 1, duration: 60_000 };
  await registry.register({ id: 'work', queues: impatient, rateLimit }, () => (started.open(), hold.opened));
  await started.opened;

  expect(await h.depth('work')).toBe(18);
});

it('parks none of a backlog while a dependency is down', async () => {
  const { template, registry, health } = await h.boot([queues]);
  await template.convertAndSendAll('', 'work', numbers(300));
  const [failures, done] = [new Inbox(), new Inbox()];
  let isDown = true;
  await registry.register({ id: 'work', queues, retry: quickRetry().build() }, (n) =>
    isDown ? (failures.push(n), fail()) : done.push(n),
  );
  await until(async () => (await health.report()).status === 'degraded');
  isDown = false;

  expect((await done.take(300)).sort((a, b) => a - b)).toEqual(numbers(300));
  expect(failures.items.length).toBeLessThan(100);
  expect(await h.depth('work.dlq')).toBe(0);
  expect(h.logs.items).toContainEqual(expect.stringMatching(/^warn: work is paused: .*down/));
  expect(h.logs.items).toContain('log: work is no longer paused.');
});

it('waits for the broker to take a result, without an attempt or another call', async () => {
  const proxy = await proxyFor(h);
  const calls: number[] = [];
  @Injectable()
  class Listener {
    @RabbitListener({ id: 'work', queues, retry: false })
    @SendTo('', 'results')
    handle(n: number) {
      calls.push(n);
      proxy.stall();
      return n;
    }
  }
  const { registry } = await h.boot([Listener, new Queue('results')], {
    urls: proxy.url,
    template: { timeout: 200 },
  });
  await h.publish('', 'work', '7', { contentType: 'application/json' });
  await until(() => registry.get('work')?.state === 'impaired');
  proxy.resume();

  expect((await h.take('results')).content.toString()).toBe('7');
  await until(() => registry.get('work')?.state === 'consuming');
  expect([calls, await h.depth('work.dlq')]).toEqual([[7], 0]);
});

it('lets nothing pass a failing message on a single-active queue, until it is parked by hand', async () => {
  const { template, registry } = await h.boot([single]);
  const calls = new Inbox();
  await registry.register(
    { id: 'work', queues: single },
    (it) => (calls.push(it), it === 'created' && fail()),
  );
  await template.convertAndSendAll('', 'work', ['created', 'paid']);

  expect(await calls.take(3)).toEqual(['created', 'created', 'created']);
  await until(() => h.logs.items.some((line) => line.includes('attempt 3') && line.includes('retrying')));
  expect(registry.get('work')?.state).toBe('blocked');
  expect(await registry.park('work')).toBe(true);

  expect((await calls.take(4))[3]).toBe('paid');
  expect((await h.take('work.dlq')).content.toString()).toContain('created');
});

it('does not let configuration alone turn order off', async () => {
  @Injectable()
  class Listener {
    @RabbitListener({ id: 'work', queues: single })
    handle() {}
  }
  const wide = { concurrency: 4 };
  await expect(h.boot([Listener], { listenerOverrides: { work: wide } })).rejects.toThrow('ordered: false');
  const { template, registry } = await h.boot([single], {
    listenerDefaults: wide,
    containerFactories: { wide },
  });
  const made = registry.register({ id: 'made', containerFactory: 'wide', queues: single }, () => {});
  await expect(made).rejects.toThrow('ordered: false');

  const steps = new Inbox();
  await template.convertAndSendAll('', 'work', [1, 2]);
  await registry.register({ id: 'work', queues: single }, async (n) => {
    steps.push(n);
    await h.depth('work');
    steps.push(n);
  });
  expect(await steps.take(4)).toEqual([1, 1, 2, 2]);
});

it('parks a failed request whose caller cannot be told, and tells one that can no stack', async () => {
  const { registry } = await h.boot([new Queue('answers')]);
  await registry.register({ id: 'work', queues }, fail);

  for (const replyTo of ['missing', 'missing/key']) {
    await h.publish('', 'work', '1', { replyTo });
    expect((await h.take('work.dlq')).properties.replyTo).toBe(replyTo);
  }
  expect(h.logs.items.join()).not.toContain('told its caller');

  await h.publish('', 'work', '1', { replyTo: 'answers' });
  const { content, properties } = await h.take('answers');
  expect(content.toString()).toContain('down');
  expect(content.toString() + JSON.stringify(properties)).not.toContain('listener-faults');
});

it('starts none of the deliveries that wait for the idempotency store at a close', async () => {
  const [asked, calls, room] = [new Inbox(), new Inbox(), gate()];
  const memory = new MemoryIdempotencyStore();
  const idempotencyStore: IdempotencyStore = {
    runOnce: (claim, work) => (asked.push(claim), room.opened.then(() => memory.runOnce(claim, work))),
  };
  const { app, template, registry } = await h.boot([queues], { idempotencyStore });
  const watch = ({ stopping }: MessageContext, proceed: () => Promise<void>) => {
    stopping.addEventListener('abort', room.open);
    return proceed();
  };
  await registry.register({ id: 'work', queues, idempotent: true, adviceChain: [watch] }, calls.push);
  await template.convertAndSendAll('', 'work', numbers(5));
  await asked.take(5);
  await app.close();

  expect(calls.items).toEqual([]);
  await until(async () => (await h.depth('work')) === 5);
});

describe('the log', () => {
  it('has the stack of what it parks, as the copy has, cut to fit', async () => {
    const { app, template, registry } = await h.boot([queues]);
    const stacks = new Inbox();
    app.useLogger({ log() {}, warn() {}, error: (_: string, stack: string) => stacks.push(stack) });
    await registry.register({ id: 'work', queues, retry: false }, () => {
      const cause = Object.assign(new RangeError('inner'), {
        stack: '\n    at far (away.js:1:1)'.repeat(9000),
      });
      throw new TypeError('outer', { cause });
    });
    await template.convertAndSend('', 'work', 1);

    const { headers = {} } = (await h.take('work.dlq')).properties;
    const trace = /^TypeError: outer\n +at .*listener-faults[^]*Caused by: RangeError: inner/;
    expect(await stacks.first()).toMatch(trace);
    expect(headers['x-exception-stacktrace']).toMatch(trace);
    expect(headers['x-exception-stacktrace'].length).toBeLessThanOrEqual(4096);
  });

  it('counts the lines that it leaves out of a burst, though no other follows', async () => {
    const { template, registry } = await h.boot([queues]);
    await registry.register({ id: 'work', queues, retry: false }, fail);
    await template.convertAndSendAll('', 'work', numbers(300));

    const counted = () =>
      h.logs.items
        .filter((line) => line.startsWith('error'))
        .reduce((sum, line) => sum + Number(/(\d+) more lines/.exec(line)?.[1] ?? 1), 0);
    await until(() => counted() === 300);
    expect(h.logs.items.length).toBeLessThan(100);
  });

  it('and the events tell of a duplicate', async () => {
    const { app, template, registry, events } = await h.boot([], {
      idempotencyStore: new MemoryIdempotencyStore(),
    });
    const [lines, duplicates] = [new Inbox(), new Inbox()];
    app.useLogger({ log() {}, warn() {}, error() {}, debug: lines.push });
    events.on('duplicate', duplicates.push);
    await registry.register({ id: 'work', queues, idempotent: true }, () => {});
    for (const n of [1, 2])
      await template.convertAndSend('', 'work', n, { messageId: 'same', headers: { n } });

    expect(await duplicates.first()).toMatchObject({
      listenerId: 'work',
      messageId: 'same',
      headers: { n: 2 },
    });
    expect(await lines.first()).toBe('work: message same is a duplicate, and was skipped.');
  });
});

describe('globalEnhancers', () => {
  @Injectable()
  class Listener {
    @RabbitListener({ queues, retry: quickRetry().retryOn(RangeError).build() })
    handle() {
      throw new RangeError('the real error');
    }
  }
  const parked = async () => {
    const { headers = {} } = (await h.take('work.dlq')).properties;
    return [headers['retry-count'], headers['x-exception-message']];
  };

  it("keeps the handler's error when a filter for HTTP breaks", async () => {
    @Catch()
    class HttpFilter {
      catch(_: unknown, host: ArgumentsHost) {
        host.switchToHttp().getResponse().status(500).json({});
      }
    }
    const { template } = await h.boot([Listener, { provide: APP_FILTER, useClass: HttpFilter }], {
      globalEnhancers: true,
    });
    await template.convertAndSend('', 'work', 1);

    expect(await parked()).toEqual([3, 'the real error']);
  });

  it('takes a list of kinds', async () => {
    let intercepted = 0;
    const { template } = await h.boot(
      [
        Listener,
        { provide: APP_GUARD, useValue: { canActivate: () => false } },
        {
          provide: APP_INTERCEPTOR,
          useValue: { intercept: (_: unknown, next: any) => (intercepted++, next.handle()) },
        },
      ],
      { globalEnhancers: ['interceptors'] },
    );
    await template.convertAndSend('', 'work', 1);

    expect([await parked(), intercepted]).toEqual([[3, 'the real error'], 3]);
  });
});

it.each<[string, MessageRecoverer['recover']]>([
  ['parks', (_, __, context) => context.park()],
  ['throws', fail],
])('runs a recoverer that %s once, however long parking fails', async (_, recover) => {
  const { template, registry } = await h.boot([new Queue('work.dlq', { type: 'classic', maxLength: 1 })]);
  let runs = 0;
  const recoverer: MessageRecoverer = { recover: (...args) => (runs++, recover(...args)) };
  await registry.register(
    { id: 'work', queues, retry: quickRetry('stateless', 1).recoverer(recoverer).build() },
    fail,
  );
  await template.convertAndSend('', 'work.dlq', 'filler');
  await template.convertAndSend('', 'work', 'kept');
  await until(() => registry.get('work')?.state === 'impaired');

  await h.take('work.dlq');
  expect((await h.take('work.dlq')).content.toString()).toBe('kept');
  expect(runs).toBe(1);
});

it('runs a retry that fell due while its queue was full, soon after there is room', async () => {
  const limited = new Queue('work', { maxLength: 2 });
  const { template, registry } = await h.boot([limited]);
  const [calls, room] = [new Inbox<string>(), gate()];
  const retry = quickRetry().backOffOptions(500, 1, 500).build();
  await registry.register(
    { id: 'work', queues: limited, prefetch: 1, retry },
    (it: string, { attempt }: MessageContext) => {
      calls.push(`${it} ${attempt}`);
      return it === 'retried' ? attempt === 1 && fail() : room.opened;
    },
  );
  const send = (it: string) => template.convertAndSend('', 'work', it);
  await send('retried');
  await until(() => h.logs.items.some((line) => line.includes('retrying')));
  await send('holder');
  await calls.take(2);
  await until(() =>
    send('filler').then(
      () => false,
      ({ code }) => code === 'NACKED',
    ),
  );
  expect(await h.depth('work.due.retry.500')).toBe(1);
  await until(async () => (await h.depth('work.due.retry.500')) === 0);
  room.open();

  await calls.first((it) => it === 'retried 2');
}, 20_000);

it('removes an anonymous queue with its last listener, for good', async () => {
  const proxy = await proxyFor(h);
  const { template, registry, events } = await h.boot([], { urls: proxy.url });
  const bindings = { queue: new AnonymousQueue(), exchange: new FanoutExchange('news') };
  for (const id of ['one', 'two']) await registry.register({ id, bindings }, () => {});
  await registry.unregister('one');
  await template.convertAndSend('news', '', 1);

  await registry.unregister('two');
  await expect(template.convertAndSend('news', '', 2)).rejects.toMatchObject({ code: 'UNROUTABLE' });

  const states = new Inbox();
  events.on('connection', ({ state }) => state === 'connected' && states.push(state));
  proxy.cut();
  await states.take(2);
  await expect(template.convertAndSend('news', '', 3)).rejects.toMatchObject({ code: 'UNROUTABLE' });
});
