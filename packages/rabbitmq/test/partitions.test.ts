import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import {
  Binding,
  DirectExchange,
  MemoryIdempotencyStore,
  Queue,
  RejectAndDontRequeueError,
  RejectAndDontRequeueRecoverer,
  type ListenerOptions,
  type MessageContext,
  type MessagePostProcessor,
  type QueueOptions,
  type RabbitModuleOptions,
} from 'nestjs-warren';
import { DeadLetterModule, DeadLetterService } from 'nestjs-warren/dead-letters';
import { until } from '#servers';
import { prioritiesOf } from '../src/listener/partitions/priorities.js';
import { partitionOf, partitionQueue } from '../src/topology/partitions.js';
import { proxyFor } from './support/faults.js';
import { field, publishRaw, rawReader } from './support/frames.js';
import { quickRetry, useHarness, type App } from './support/harness.js';
import { gate, Inbox } from './support/inbox.js';
import { numbers } from './support/values.js';

type Entry = { key: string; n: number };

const key = ({ key }: Entry) => key;
const work = (options: QueueOptions = {}) => new Queue('work', { singleActiveConsumer: true, ...options });
/** A key for each of four partitions. */
const KEYS = ['f', 'g', 'a', 'c'];
const entries = (count: number, keys = KEYS): Entry[] =>
  numbers(count).map((n) => ({ key: keys[n % keys.length]!, n }));
const byKey = (all: Entry[]) =>
  all.map(({ key, n }) => ({ key, n })).sort((a, b) => a.key.localeCompare(b.key));

it.each([
  ['order-1', 1, 3],
  ['order-2', 6, 3],
  ['42', 4, 0],
  ['Zoë', 8, 5],
])('hashes "%s" to partition %i of 16 and %i of 7', (text, of16, of7) => {
  expect([partitionOf(text, 16), partitionOf(text, 7)]).toEqual([of16, of7]);
});

it('gives no instance more than one partition above an even share, also after a rolling deploy', () => {
  for (const count of [4, 8, 12, 16, 32]) {
    const all = numbers(9).map((number) => prioritiesOf(number, Math.max(9, 2 * count), count));
    const largestShare = (running: number[]) => {
      const owners = numbers(count).map((p) => running.reduce((a, b) => (all[a]![p]! > all[b]![p]! ? a : b)));
      return Math.max(...running.map((it) => owners.filter((owner) => owner === it).length));
    };
    for (const size of [2, 3, 4]) {
      for (const free of numbers(size + 1)) {
        const running = numbers(size + 1).filter((it) => it !== free);
        expect(largestShare(running)).toBeLessThanOrEqual(Math.ceil(count / size) + 1);
        if (count === 16 && size === 3) expect(largestShare(running)).toBe(6);
      }
    }
  }
});

describe('on a broker', () => {
  const h = useHarness();
  const balances = async () =>
    Number.parseInt((await h.vhost.management.get<any>('overview')).rabbitmq_version) >= 4;

  async function instance(
    handler: (entry: any, context: MessageContext) => unknown,
    options: ListenerOptions = {},
    module: Partial<RabbitModuleOptions> = {},
  ) {
    const app = await h.boot([], module, { imports: [DeadLetterModule] });
    await app.registry.register(
      { id: 'work', queues: work(), ordered: { key, partitions: 4 }, ...options },
      handler,
    );
    return app;
  }

  /** Instances that note each call, and each that begins while another of its key runs. */
  function fleet() {
    const done = new Inbox<Entry & { by: string }>();
    const overlaps: Entry[] = [];
    const running = new Set<string>();
    const start = (by: string, partitions: number | undefined, module = {}) =>
      instance(
        async (entry: Entry) => {
          if (running.has(entry.key)) overlaps.push(entry);
          running.add(entry.key);
          await sleep(5);
          running.delete(entry.key);
          done.push({ ...entry, by });
        },
        { ordered: { key, partitions }, concurrency: 4 },
        module,
      );
    const next = (matches: (it: Entry & { by: string }) => boolean) => {
      const from = done.items.length;
      return until(() => done.items.slice(from).some(matches));
    };
    return { done, overlaps, start, next };
  }

  /** Keeps 60 messages ahead of the handlers, so that every change meets a backlog. Gives the function that ends it. */
  function keepSending({ template }: App, done: Inbox<Entry>) {
    const sent: Entry[] = [];
    const keys = 'abcdefghij'.split('');
    let over = false;
    const sending = (async () => {
      while (!over) {
        const more = numbers(20).map((n) => ({ key: keys[n % 10]!, n: sent.length + n }));
        sent.push(...more);
        await template.convertAndSendAll('', 'work', more);
        await done.take(Math.max(0, sent.length - 60));
      }
    })();
    return async () => {
      over = true;
      await sending;
      await until(() => new Set(done.items.map(({ n }) => n)).size === sent.length);
      return sent;
    };
  }

  it('shares the keys among instances that join and leave, in order, once, and one at a time', async () => {
    const { done, overlaps, start, next } = fleet();
    const first = await start('first', 4);
    const stopSending = keepSending(await h.boot(), done);
    await next(({ by }) => by === 'first');
    await h.logs.first((it) => it === 'log: work now gets partitions 0, 1, 2, 3 of "work".');

    const second = await start('second', 4);
    if (await balances()) {
      await until(
        () =>
          new Set(done.items.filter(({ by }) => by === 'second').map(({ key }) => partitionOf(key, 4)))
            .size === 2,
      );
      await next(({ by }) => by === 'first');
    } else await h.logs.first((it) => it.includes('has failover but no balance'));

    const lines = h.logs.items.length;
    await second.registry.stop('work');
    if (await balances())
      await until(() => h.logs.items.slice(lines).some((it) => it.includes('now gets partition')));
    await second.registry.start('work');
    await first.app.close();
    for (const it of KEYS) await next(({ by, key }) => by === 'second' && key === it);
    const sent = await stopSending();

    expect(byKey(done.items)).toEqual(byKey(sent));
    expect(overlaps).toEqual([]);
    expect(await second.health.report()).toMatchObject({
      status: 'up',
      listeners: [{ id: 'work', queue: 'work' }],
    });
    await second.registry.unregister('work');
    await until(async () => !(await second.admin.getQueueInfo('work.instance.1').catch(() => true)));
  });

  it('keeps first deliveries in order when the router loses its connections, and ends each key on its last message', async () => {
    const { done, start, next } = fleet();
    const proxy = await proxyFor(h);
    await start('router', 4, { urls: proxy.url });
    await start('other', 4);
    const stopSending = keepSending(await h.boot(), done);
    await done.take(100);

    proxy.cut();
    await next(({ n }) => n > 300);
    const sent = await stopSending();

    const firsts = done.items.filter(({ n }, index, all) => all.findIndex((it) => it.n === n) === index);
    expect(byKey(firsts)).toEqual(byKey(sent));
    const lastOf = (all: Entry[]) => new Map(all.map(({ key, n }) => [key, n]));
    expect(lastOf(done.items)).toEqual(lastOf(sent));
  });

  it('keeps order while partitions are added, taken away, and added with another count', async () => {
    const { done, overlaps, start, next } = fleet();
    const producer = await h.boot();
    const old = await start('old', undefined);
    const stopSending = keepSending(producer, done);

    const added = await start('added', 4);
    await next(({ by }) => by === 'old');
    expect(done.items.filter(({ by }) => by === 'added')).toEqual([]);
    await old.registry.stop('work');
    await next(({ by }) => by === 'added');

    await old.registry.start('work');
    expect(old.registry.get('work')).toMatchObject({ state: 'standing-by' });
    await next(({ by }) => by === 'added');
    await added.app.close();
    await h.logs.first((it) => it.includes('now gets partition'));
    await until(async () => (await producer.admin.getQueueInfo('work'))!.consumerCount === 1);

    for (const n of numbers(4)) expect(await producer.admin.deleteQueue(`work.partition.${n}`)).toBe(0);
    await start('changed', 2);
    await old.app.close();
    await next(({ by }) => by === 'changed');
    const sent = await stopSending();

    expect(byKey(done.items)).toEqual(byKey(sent));
    expect(overlaps).toEqual([]);
  });

  it('keeps order when the listener that follows a router restarts at once', async () => {
    const done = new Inbox<Entry>();
    const all = entries(200, ['a']);
    await (await h.boot([work()])).template.convertAndSendAll('', 'work', all);
    const router = await instance(done.push, { ordered: { key, partitions: 1 }, concurrency: 2 });
    await router.app.close();

    let restarted: Promise<void> | undefined;
    const { registry, admin } = await h.boot();
    await registry.register(
      { id: 'work', queues: work(), ordered: { key }, concurrency: 2 },
      async (entry: Entry) => {
        const hasQueue = !restarted && (await admin.getQueueInfo('work'))!.consumerCount > 0;
        if (hasQueue) restarted ??= registry.stop('work').then(() => registry.start('work'));
        done.push(entry);
      },
    );

    expect(await done.take(200)).toEqual(all);
    expect(restarted).toBeDefined();
  });

  it('gives a message that a policy dead-letters from a partition its own address when it is replayed', async () => {
    const [hold, calls] = [gate(), new Inbox<MessageContext>()];
    await h.vhost.management.put(`policies/${h.vhost.name}/short`, {
      pattern: 'partition',
      definition: { 'message-ttl': 300 },
    });
    const { app, template } = await instance((_, context) => (calls.push(context), hold.opened), {
      bindings: { queue: 'work', exchange: new DirectExchange('ledger'), key: 'posted' },
      ordered: { key, partitions: 1 },
      prefetch: 1,
    });
    await template.convertAndSendAll('ledger', 'posted', entries(2));
    await until(() => h.depth('work.dlq'));
    hold.open();
    await app.get(DeadLetterService).replay('work.dlq', { limit: 1 });

    expect((await calls.take(2))[1]).toMatchObject({
      exchange: 'ledger',
      routingKey: 'posted',
      deadLetter: undefined,
    });
  });

  it('hands over a partition whose key is blocked, so that its other keys go on', async () => {
    if (!(await balances())) return;
    const [calls, done] = [new Inbox(), new Inbox<Entry>()];
    let broken = true;
    const handle = (by: string) => (entry: Entry) => {
      calls.push(`${by} ${entry.n}`);
      if (broken && entry.n === 0) throw new Error('no');
      done.push(entry);
    };
    const options = {
      ordered: { key, partitions: 1 },
      retry: quickRetry('stateless', Infinity).build(),
      circuitBreaker: false,
    };
    const first = await instance(handle('first'), options);
    await first.template.convertAndSendAll('', 'work', entries(2, ['a']));
    await until(() => first.registry.get('work')!.state === 'blocked');

    const second = await instance(handle('second'), { ...options, priority: 1 });
    await second.template.convertAndSend('', 'work', { key: 'b', n: 2 });
    await calls.first((it) => it === 'second 2');
    await until(() => second.registry.get('work')!.state === 'blocked');
    broken = false;

    expect((await done.take(3)).map(({ n }) => n)).toEqual([2, 0, 1]);
    expect(first.registry.get('work')!.state).toBe('consuming');
  });

  it('refuses another count, and what it could not keep in order, with the remedy', async () => {
    const { registry, admin } = await instance(() => {});
    const register = (options: ListenerOptions, app = registry) =>
      app.register({ id: 'other', queues: work(), ordered: { key, partitions: 4 }, ...options }, () => {});

    for (const partitions of [2, 8]) {
      await expect(register({ ordered: { key, partitions } })).rejects.toThrow(
        `has ${partitions} partitions, but "work" has 4, and a change would reorder its messages. Keep that number.`,
      );
    }
    expect(await admin.getQueueInfo('work.partition.4')).toBeUndefined();
    const limited = (partitions: number) => ({
      id: `limited ${partitions}`,
      queues: new Queue('limited', { singleActiveConsumer: true, maxLength: 100 }),
      ordered: { key, partitions },
    });
    await register(limited(1));
    await expect(register(limited(2))).rejects.toThrow('has 2 partitions, but "limited" has 1');
    await registry.unregister('limited 1');
    await admin.deleteQueue('limited');
    const longer = new Queue('limited', { singleActiveConsumer: true, maxLength: 200 });
    await expect(register({ ...limited(1), queues: longer })).rejects.toThrow(
      /made for another x-max-length .* deploy the listener without partitions/,
    );
    await expect(register({ ordered: { key, partitions: 257 } })).rejects.toThrow('ordered.partitions');
    await expect(register({ queues: new Queue('plain') })).rejects.toThrow('with .singleActiveConsumer()');
    await expect(register({ batch: { size: 2 } })).rejects.toThrow('both ordered and batched');
    const undeclaring = await h.boot([], { declare: false });
    await expect(register({}, undeclaring.registry)).rejects.toThrow('Remove declare: false');
  });

  it('is one queue to its handler, its idempotency store, its callers and its dead letters', async () => {
    const calls = new Inbox<MessageContext>();
    const exchange = new DirectExchange('ledger');
    const { app, admin, template, events } = await instance(
      ({ n }: Entry, context) => {
        calls.push(context);
        if (n < 0) throw new RejectAndDontRequeueError('no');
        return n;
      },
      {
        queues: work({ type: 'classic' }),
        bindings: { queue: 'work', exchange, key: 'posted' },
        idempotent: true,
      },
      { idempotencyStore: new MemoryIdempotencyStore() },
    );
    const [parked, duplicates] = [new Inbox(), new Inbox()];
    events.on('parked', parked.push);
    events.on('duplicate', duplicates.push);

    const sent = { messageId: 'm', userId: new URL(h.url).username, headers: { tenant: 't' } };
    await h.publish('ledger', 'posted', '{"key":"a","n":1}', sent);
    await h.publish('ledger', 'posted', '{"key":"c","n":1}', sent);
    await duplicates.take(1);
    expect(calls.items).toMatchObject([
      { exchange: 'ledger', routingKey: 'posted', queue: 'work', attempt: 1, redelivered: false },
    ]);
    expect(calls.items[0]!.headers).toEqual({ tenant: 't', 'x-warren-user-id': sent.userId });
    await admin.declare(
      new Queue('earlier', {
        type: 'classic',
        ttl: 0,
        deadLetterExchange: exchange,
        deadLetterRoutingKey: 'posted',
      }),
    );
    await h.publish('', 'earlier', '{"key":"a","n":2}', { messageId: 'dead' });
    expect((await calls.take(2))[1]).toMatchObject({
      routingKey: 'earlier',
      deadLetter: { queue: 'earlier', reason: 'expired' },
    });
    expect(await template.convertSendAndReceive('ledger', 'posted', { key: 'g', n: 3 })).toBe(3);

    const headers: [string, Buffer][] = [
      ['id', field.long(1234567890123456789n)],
      ['whole', field.double(2)],
      ['raw', field.string([0xff, 0x00])],
    ];
    await publishRaw(h, 'work', '{"key":"a","n":-1}', { headers, messageId: [0xff] });
    await parked.take(1);
    await app.get(DeadLetterService).replay('work.dlq', { limit: 1 });
    await parked.take(2);
    const copy = await (await rawReader(h))('work.dlq');
    expect(headers.filter(([name, value]) => !copy.has(name, value))).toEqual([]);
    expect(copy.properties.headers).toMatchObject({
      'x-warren-queue': 'work',
      'x-original-routingKey': 'work',
    });
    expect(copy.properties.headers).not.toHaveProperty('x-warren-partition');

    await h.publish('', 'work', 'not JSON', { contentType: 'application/json' });
    expect((await h.take('work.dlq')).content.toString()).toBe('not JSON');
  });

  it('gives each member of an encrypted pack to its partition, and stores none in plain text', async () => {
    const flip: MessagePostProcessor = {
      postProcessMessage: ({ body, properties }) => ({
        body: Buffer.from(body.map((it) => ~it)),
        properties,
      }),
    };
    const done = new Inbox<Entry & { id?: string }>();
    const { template } = await h.boot([], { template: { beforeSendPostProcessors: [flip] } });
    await instance((entry: Entry, { properties }) => done.push({ ...entry, id: properties.messageId }), {
      afterReceivePostProcessors: [flip],
    });
    const all = entries(40);

    await template.convertAndSendAll('', 'work', [{ n: -1 }, ...all.slice(0, 19)], { pack: 10 });
    await template.convertAndSendAll('', 'work', all.slice(19, 25));
    await template.convertAndSendAll('', 'work', all.slice(25), { pack: 3 });

    expect(byKey(await done.take(40))).toEqual(byKey(all));
    expect(new Set(done.items.map(({ id }) => id)).size).toBe(40);
    const { content, properties } = await h.take('work.dlq');
    expect(content.includes('"n"')).toBe(false);
    expect(properties.headers).toMatchObject({
      'x-warren-member': 0,
      'x-exception-message': expect.stringContaining('no usable key'),
    });
    expect(done.items).toHaveLength(40);
  });

  it("keeps order when a full partition refuses moves, and leaves the backlog under the queue's limit", async () => {
    const [hold, done] = [gate(), new Inbox<Entry>()];
    const { template } = await instance((entry: Entry) => hold.opened.then(() => done.push(entry)), {
      queues: work({ maxLength: 8 }),
      prefetch: 8,
    });
    const sent: Entry[] = [];
    for (const entry of entries(200, ['a', 'b'])) {
      const refusal = await template.convertAndSend('', 'work', entry).catch((error) => error.code);
      if (refusal === 'NACKED') break;
      sent.push(entry);
    }
    hold.open();

    expect(sent.length).toBeGreaterThanOrEqual(8);
    expect(sent.length).toBeLessThan(40);
    expect(byKey(await done.take(sent.length))).toEqual(byKey(sent));
  });

  it("sends what expires or is rejected in a partition through the queue's dead-letter exchange", async () => {
    const [reached, hold, done] = [gate(), gate(), new Inbox<Entry>()];
    const dead = new DirectExchange('dead');
    const app = await h.boot([new Binding({ queue: new Queue('graveyard'), exchange: dead, key: 'work' })]);
    await instance(
      async (entry: Entry) => {
        await (reached.open(), hold.opened);
        if (entry.n === 2) throw new Error('no');
        done.push(entry);
      },
      {
        queues: work({ deadLetterExchange: dead }),
        prefetch: 1,
        retry: quickRetry('stateless', 1).recoverer(new RejectAndDontRequeueRecoverer()).build(),
      },
    );
    await app.template.convertAndSend('', 'work', { key: 'a', n: 0 });
    await reached.opened;
    await until(async () => (await h.depth('work')) === 0);
    await app.template.convertAndSend('', 'work', { key: 'a', n: 1 }, { expiration: 300 });
    await app.template.convertAndSendAll('', 'work', entries(4, ['a']).slice(2));
    await until(async () => (await h.depth('work.partition.2')) === 3);
    await sleep(300);
    hold.open();

    expect((await done.take(2)).map(({ n }) => n)).toEqual([0, 3]);
    const letters = [await h.take('graveyard'), await h.take('graveyard')];
    expect(letters.map((it) => it.properties.headers!['x-exception-message'])).toEqual([
      'It expired in its partition.',
      'no',
    ]);
  });

  it.each([
    ['the queue alone', '^work$', {}, { expiration: 300 }],
    ['the partitions too', '^work($|.partition)', { 'message-ttl': 300 }, {}],
  ])(
    "parks what expires in a partition, if a policy's dead-letter exchange is for %s",
    async (_, pattern, limit, options) => {
      const [hold, calls] = [gate(), new Inbox<Entry>()];
      await h.vhost.management.put(`policies/${h.vhost.name}/dead`, {
        pattern,
        'apply-to': 'queues',
        definition: { 'dead-letter-exchange': 'amq.direct', ...limit },
      });
      const graveyard = new Binding({ queue: new Queue('graveyard'), exchange: 'amq.direct', key: 'work' });
      const { template } = await h.boot([graveyard]);
      await instance((entry: Entry) => (calls.push(entry), hold.opened), {
        ordered: { key, partitions: 1 },
        prefetch: 1,
      });
      await template.convertAndSend('', 'work', { key: 'a', n: 0 });
      await calls.take(1);
      await template.convertAndSend('', 'work', { key: 'a', n: 1 }, options);
      await until(async () => (await h.depth('work.partition.0')) + (await h.depth('work.dlq')));
      await sleep(400);
      hold.open();

      expect(JSON.parse((await h.take('work.dlq')).content.toString())).toEqual({ key: 'a', n: 1 });
      expect(calls.items).toHaveLength(1);
    },
  );

  it('empties partitions that were made after it began to stand by', async () => {
    const done = new Inbox<Entry>();
    const { admin, template } = await h.boot([partitionQueue('work', 0, 2)]);
    const channel = await h.raw();
    const { consumerTag } = await channel.consume('work.partition.0', () => {});
    await instance(done.push, { ordered: { key } });
    await admin.declare(partitionQueue('work', 1, 2));
    await template.convertAndSend('', 'work.partition.1', { key: 'a', n: 0 });
    await channel.cancel(consumerTag);

    expect(await done.take(1)).toEqual([{ key: 'a', n: 0 }]);
  });

  it("leaves alone a queue of the app's own that is named like a partition", async () => {
    const done = new Inbox<Entry>();
    const { template, registry } = await h.boot([new Queue('work.partition.0')]);
    await template.convertAndSend('', 'work.partition.0', { key: 'a', n: 0 });
    await registry.register({ id: 'work', queues: work() }, done.push);
    await template.convertAndSend('', 'work', { key: 'a', n: 1 });

    expect(await done.take(1)).toEqual([{ key: 'a', n: 1 }]);
    expect(await h.depth('work.partition.0')).toBe(1);
  });

  it('declares a deleted partition again, and loses no message that is sent meanwhile', async () => {
    const done = new Inbox<Entry>();
    const [first, second] = [await instance(done.push), await instance(done.push)];

    await (await h.raw()).deleteQueue('work.partition.2');
    await first.template.convertAndSendAll('', 'work', entries(20));
    await done.take(20);
    await first.app.close();
    await second.template.convertAndSendAll('', 'work', entries(40).slice(20));

    expect(byKey(await done.take(40))).toEqual(byKey(entries(40)));
    await until(() => second.registry.get('work')!.state === 'consuming');
  });
});
