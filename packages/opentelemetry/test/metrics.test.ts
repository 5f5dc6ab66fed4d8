import { afterEach, expect, it, jest } from '@jest/globals';
import fc from 'fast-check';
import {
  AnonymousQueue,
  FanoutExchange,
  getRabbitTemplateToken,
  MemoryIdempotencyStore,
  Queue,
  RabbitError,
  RabbitModule,
  RepublishMessageRecoverer,
  RetryAfterError,
  TopicExchange,
  type RabbitModuleOptions,
  type RabbitTemplate,
} from 'nestjs-warren';
import { RabbitTelemetryModule } from 'nestjs-warren/opentelemetry';
import { RabbitTestKit } from 'nestjs-warren/testing';
import { until } from '#servers';
import { quickRetry, useHarness } from '../../rabbitmq/test/support/harness.js';
import { Inbox } from '../../rabbitmq/test/support/inbox.js';
import { useKitApps } from '../../testing/test/support/boot.js';
import { startSdk, stopSdk } from './support/sdk.js';

const harness = useHarness();
const bootOnKit = useKitApps();
afterEach(() => {
  stopSdk();
  jest.restoreAllMocks();
});

const TO = 'messaging.destination.name';
const imports = [RabbitTelemetryModule];
const boot = (values: unknown[] = [], options: Partial<RabbitModuleOptions> = {}) =>
  harness.boot(values, options, { imports });
const table = (points: any[] = [], ...columns: string[]) =>
  points
    .map((it) => [...columns.map((name) => it[name] ?? '-'), it.value.count ?? it.value].join(' '))
    .sort();

it('counts sends, confirms and returns', async () => {
  const sdk = startSdk();
  const { template } = await boot([
    new TopicExchange('orders'),
    new Queue('q'),
    new Queue('full', { type: 'classic', maxLength: 0 }),
  ]);
  const addresses = [
    ['', 'q'],
    ['', 'q'],
    ['', 'full'],
    ['orders', 'id.1'],
    ['orders', 'id.2'],
    ['nope', ''],
  ] as const;
  await Promise.allSettled(addresses.map(([exchange, key]) => template.convertAndSend(exchange, key, 1)));
  const metrics = await sdk.collect();
  const sent = ['full NACKED 1', 'nope EXCHANGE_NOT_FOUND 1', 'orders UNROUTABLE 2', 'q - 2'];
  expect(table(metrics['messaging.client.sent.messages'], TO, 'error.type')).toEqual(sent);
  expect(table(metrics['messaging.client.operation.duration'], TO, 'error.type')).toEqual(sent);
  expect(table(metrics['warren.confirms'], TO, 'warren.ack')).toEqual(['full false 1', 'q true 2']);
  expect(table(metrics['warren.returns'], TO)).toEqual(['orders 2']);
});

it('does not count a message that never left as sent', async () => {
  const sdk = startSdk();
  const { template } = await boot([new Queue('q')]);
  await Promise.allSettled([
    template.convertAndSend('', 'q', 1, { signal: AbortSignal.abort() }),
    template.convertAndSend('', 'q', 1, { headers: { amount: NaN } }),
    template.convertAndSend('', 'q', 1),
  ]);
  const metrics = await sdk.collect();
  expect(table(metrics['messaging.client.sent.messages'], 'error.type')).toEqual(['- 1']);
  expect(table(metrics['messaging.client.operation.duration'], 'error.type')).toEqual([
    '- 1',
    'ABORTED 1',
    'INVALID_MESSAGE 1',
  ]);
});

it('names the server, also for a send from before there was a connection', async () => {
  const sdk = startSdk();
  const { template, registry } = await boot([new Queue('q')], { startup: 'background' });
  await template.convertAndSend('', 'q', 1);
  const handled = new Inbox();
  await registry.register({ id: 'l', queues: 'q' }, handled.push);
  await handled.take(1);
  await registry.stop('l');
  const metrics = await sdk.collect();
  const { hostname, port } = new URL(harness.url);
  const conventional = Object.keys(metrics).filter((name) => name.startsWith('messaging.'));
  expect(conventional.flatMap((name) => table(metrics[name], 'server.address', 'server.port'))).toEqual(
    Array(4).fill(`${hostname} ${port} 1`),
  );
});

it('measures attempts, retries, parked messages and depths', async () => {
  const sdk = startSdk();
  const { template, registry, events } = await boot();
  const parked = new Inbox();
  events.on('parked', parked.push);
  await registry.register(
    { id: 'charge', queues: new Queue('work'), retry: quickRetry().build() },
    async () => {
      await new Promise((resolve) => setTimeout(resolve, 21));
      throw new RangeError('declined');
    },
  );
  await template.convertAndSend('', 'work', 1);
  await parked.take(1);
  const metrics = await sdk.collect();
  const of = (name: string) => table(metrics[name], TO, 'warren.listener.id', 'error.type');
  expect(of('messaging.process.duration')).toEqual(['work charge RangeError 3']);
  expect(metrics['messaging.process.duration']![0].value.min).toBeGreaterThan(0.015);
  expect(metrics['messaging.process.duration']![0].value.min).toBeLessThan(15);
  expect(of('warren.retries')).toEqual(['work charge RangeError 2']);
  expect(of('warren.parked')).toEqual(['work charge RangeError 1']);
  expect(of('messaging.client.consumed.messages')).toEqual(['work charge - 1']);
  expect(of('warren.consumer.lag')).toEqual(['work charge - 1']);
  expect(table(metrics['warren.queue.depth'], TO)).toEqual(['work 0', 'work.dlq 1']);
  expect(table(metrics['warren.queue.consumers'], TO)).toEqual(['work 1', 'work.dlq 0']);
});

it('counts what waits in partitions as waiting in their queue, and no move as a send', async () => {
  const sdk = startSdk();
  const kit = new RabbitTestKit();
  const { template, registry } = await bootOnKit(kit, [], {}, { imports });
  const queues = new Queue('work', { singleActiveConsumer: true });
  await registry.register(
    { id: 'work', queues, prefetch: 4, ordered: { key: () => 'a', partitions: 4 } },
    () => {
      throw new Error('no');
    },
  );
  await template.convertAndSendAll('', 'work', [1, 2, 3, 4, 5, 6]);
  await kit.advance(100);
  const metrics = await sdk.collect();
  expect(table(metrics['warren.queue.depth'], TO)).toEqual(['work 5', 'work.dlq 0']);
  expect(table(metrics['messaging.client.sent.messages'], TO)).toEqual(['work 6']);
  expect(table(metrics['messaging.client.consumed.messages'], TO)).toEqual(['work 1']);
});

it('shows a listener as paused or blocked for as long as it is', async () => {
  const sdk = startSdk();
  const kit = new RabbitTestKit();
  const { template, registry } = await bootOnKit(kit, [], {}, { imports });
  let down = true;
  const handler = () => {
    if (down) throw new Error('The gateway is down.');
  };
  await registry.register({ id: 'many', queues: new Queue('a') }, handler);
  await registry.register({ id: 'ordered', queues: new Queue('b', { singleActiveConsumer: true }) }, handler);
  await registry.register({ id: 'removed', queues: new Queue('c') }, handler);
  const states = async (...names: string[]) => {
    const points = (await sdk.collect())['warren.listener.state']!;
    const shown = points.filter((it) => it.value > 0 || names.includes(it['warren.state']));
    return table(shown, 'warren.listener.id', TO, 'warren.state');
  };

  for (const queue of ['a', 'b', 'c']) await template.convertAndSendAll('', queue, Array(10).fill(1));
  await kit.advance(2000);
  expect(await states()).toEqual(['many a paused 1', 'ordered b blocked 1', 'removed c paused 1']);

  await registry.unregister('removed');
  down = false;
  await kit.idle();
  expect(await states('paused')).toEqual([
    'many a consuming 1',
    'many a paused 0',
    'ordered b consuming 1',
    'ordered b paused 0',
    'removed c paused 0',
  ]);
});

it('counts the policies that can lose messages, for as long as they stand', async () => {
  const sdk = startSdk();
  const { name, management } = harness.vhost;
  const { admin } = await boot([new Queue('q')], { management: process.env.RABBITMQ_MANAGEMENT_URL });
  const count = async () => (await admin.diff(), table((await sdk.collect())['warren.policies.harmful']));
  await admin.diff();
  await management.put(`policies/${name}/p`, {
    pattern: '^q$',
    definition: { expires: 1e6, 'message-ttl': 1 },
  });
  await until(async () => (await count()).join() === '1');
  await management.delete(`policies/${name}/p`);
  expect(await count()).toEqual(['0']);
});

it('counts skipped duplicates', async () => {
  const sdk = startSdk();
  const kit = new RabbitTestKit();
  const { registry } = await bootOnKit(
    kit,
    [],
    { idempotencyStore: new MemoryIdempotencyStore() },
    { imports },
  );
  await registry.register({ id: 'once', queues: new Queue('q'), idempotent: true }, () => {});
  for (const messageId of ['a', 'a', 'b', 'a']) await kit.deliver('', 'q', 1, { messageId });
  expect(table((await sdk.collect())['warren.duplicates'], TO, 'warren.listener.id')).toEqual(['q once 2']);
});

it('measures lag to the millisecond, or by the timestamp of another sender', async () => {
  const sdk = startSdk();
  const kit = new RabbitTestKit();
  const { template, registry } = await bootOnKit(kit, [], {}, { imports });
  await registry.register({ id: 'l', queues: new Queue('q') }, () => {});
  const now = jest.spyOn(Date, 'now');
  const lagOf = async (send: () => Promise<void>) => {
    await send();
    await kit.idle();
    return (await sdk.collect())['warren.consumer.lag']?.[0].value.sum;
  };
  const times = fc.integer({ min: 1.7e12, max: 1.9e12 });
  const property = fc.asyncProperty(times, fc.integer({ min: -2000, max: 1e7 }), async (sentAt, age) => {
    const seconds = Math.floor(sentAt / 1000);
    const since = (time: number) => Math.max(0, sentAt + age - time) / 1000;
    now.mockReturnValue(sentAt);
    const sent = template.convertAndSend('', 'q', 1);
    now.mockReturnValue(sentAt + age);
    expect(await lagOf(() => sent)).toBe(since(sentAt));
    expect(await lagOf(() => kit.deliver('', 'q', 1, { timestamp: sentAt }))).toBe(since(sentAt));
    const copied = { 'x-warren-sent-at': sentAt - 60_000 };
    expect(await lagOf(() => kit.deliver('', 'q', 1, { timestamp: seconds, headers: copied }))).toBe(
      since(seconds * 1000),
    );
  });
  await fc.assert(property, { seed: 6, numRuns: 25 });
  expect(await lagOf(() => kit.deliver('', 'q', 1, { timestamp: undefined }))).toBeUndefined();
});

it('bounds the number of series', async () => {
  const sdk = startSdk();
  const { template } = await bootOnKit(
    new RabbitTestKit(),
    [new AnonymousQueue(), new AnonymousQueue()],
    {},
    { imports },
  );
  await Promise.all(
    Array.from({ length: 500 }, (_, n) => template.convertAndSend('', `user.${n}`, 1, { mandatory: false })),
  );
  const metrics = await sdk.collect();
  expect(metrics['warren.confirms']).toHaveLength(201);
  expect(table(metrics['warren.confirms'], TO)).toContain('_OTHER 300');
  expect(table(metrics['warren.queue.depth'], TO)).toEqual(['(anonymous) 0']);
});

it('tells named connections apart', async () => {
  const sdk = startSdk();
  const eu = RabbitModule.forRoot({ name: 'eu', urls: harness.url });
  const { app, registry } = await harness.boot([new Queue('home')], {}, { imports: [...imports, eu] });
  await registry.register(
    { id: 'l', queues: new Queue('far'), connection: 'eu', autoStartup: false },
    () => {},
  );
  await app.get<RabbitTemplate>(getRabbitTemplateToken('eu')).convertAndSend('', 'far', 1);
  const metrics = await sdk.collect();
  expect(table(metrics['warren.queue.depth'], 'warren.connection', TO)).toEqual(['- home 0', 'eu far 1']);
  expect(table(metrics['warren.confirms'], 'warren.connection')).toEqual(['eu 1']);
});

it('reports depths with declare: false, from the management API where AMQP is refused', async () => {
  const sdk = startSdk();
  await (await harness.raw()).assertQueue('theirs');
  await harness.publish('', 'theirs', 'waiting');
  const management = process.env.RABBITMQ_MANAGEMENT_URL;
  const { admin, registry } = await boot([], { declare: false, management });
  const retry = quickRetry('stateless').recoverer(new RepublishMessageRecoverer('amq.fanout')).build();
  await registry.register({ id: 'l', queues: 'theirs', retry, autoStartup: false }, () => {});
  const depths = async () => table((await sdk.collect())['warren.queue.depth'], TO);
  expect(await depths()).toEqual(['theirs 1']);

  // Whether a passive declare needs a permission depends on the broker's version.
  const asked = jest.spyOn(admin, 'getQueueInfo').mockRejectedValue(new RabbitError('ACCESS_REFUSED', 'no'));
  await harness.publish('', 'theirs', 'waiting');
  await until(async () => (await depths()).includes('theirs 2'));
  await depths();
  expect(asked).toHaveBeenCalledTimes(1);
});

it('counts a message as consumed once, although a failure used no attempt', async () => {
  const sdk = startSdk();
  const { template, registry } = await boot();
  const calls = new Inbox();
  await registry.register({ id: 'l', queues: new Queue('q'), retry: quickRetry('stateless').build() }, () => {
    calls.push(1);
    if (calls.items.length === 1) throw new RetryAfterError(1);
  });

  await template.convertAndSend('', 'q', 1);
  await calls.take(2);

  expect(table((await sdk.collect())['messaging.client.consumed.messages'], TO)).toEqual(['q 1']);
});

it('reports depths to a late SDK although no message moves, and stops with the app', async () => {
  const { app } = await boot([new Queue('q'), new Queue('brief', { expires: 60_000 })]);
  const sdk = startSdk();
  expect(table(await until(async () => (await sdk.collect())['warren.queue.depth']), TO)).toEqual(['q 0']);
  await app.close();
  expect(await sdk.collect()).toEqual({});
});

it('reports no depth, and not 0, for a queue that has no leader', async () => {
  const sdk = startSdk();
  const { admin, template } = await boot([new Queue('q')]);
  await template.convertAndSend('', 'q', 1);
  const { declarer, consuming } = (admin as any).broker;
  const depths = async () => table((await sdk.collect())['warren.queue.depth'], TO);
  expect(await depths()).toEqual(['q 1']);

  // As the broker then answers.
  jest.spyOn(declarer, 'queueInfo').mockResolvedValue({ name: 'q', messageCount: 0, consumerCount: 0 });
  jest.spyOn(consuming, 'touchQueues').mockRejectedValue(new Error('no leader'));

  expect(await depths()).not.toContain('q 0');
});

it('collects the other metrics while a depth gets no answer, and does not ask again meanwhile', async () => {
  const sdk = startSdk();
  const { admin, template } = await boot([new Queue('q'), new FanoutExchange('x')]);
  const asked = jest.spyOn(admin, 'getQueueInfo').mockReturnValue(new Promise(() => {}));
  await template.convertAndSend('', 'q', 1);
  const all = await Promise.all([sdk.collect(), sdk.collect()]);
  expect(all.flatMap((it) => table(it['warren.confirms'], TO))).toEqual(['q 1']);
  expect(asked).toHaveBeenCalledTimes(1);
});
