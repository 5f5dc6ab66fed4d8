// Today's code on the data that the first release left behind. recorder/record.ts says how that was recorded.
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, it } from '@jest/globals';
import type { MessageContext } from 'nestjs-warren';
import { DeadLetterModule, DeadLetterService } from 'nestjs-warren/dead-letters';
import { PostgresIdempotencyStore } from 'nestjs-warren/postgres';
import { RedisIdempotencyStore } from 'nestjs-warren/redis';
import { startPostgres, startRedis } from '#servers';
import { Harness, type App } from '../../packages/rabbitmq/test/support/harness.js';
import { Inbox } from '../../packages/rabbitmq/test/support/inbox.js';
import { useServer } from '../idempotency/support/servers.js';
import { freshVhost } from '../setup/vhost.js';
import { parseFixture } from './support/fixture.js';
import { restoreMessages, restorePostgres, restoreRedis, restoreTopology } from './support/restore.js';
import { charges, headers, listeners, LONG_KEY, STORES, topology } from './support/shop.js';

const fixture = parseFixture(readFileSync(new URL('format-1.json', import.meta.url), 'utf8'));
const postgres = useServer(startPostgres);
const redis = useServer(startRedis);

// One upgrade for all tests, so that the stored waits run side by side. Each test has queues of its own.
const h = new Harness();
const handled = new Inbox<{ name: string; at: number; context: MessageContext }>();
let app: App;
let due: Map<string, number>;

const handling = (name: string) => handled.first((it) => it.name === name);
const sentTo = (queue: string) => ({ exchange: 'shop', routingKey: `${queue}.new` });
const storedId = (queue: string, index: number) =>
  fixture.messages.filter((it) => it.queue === queue)[index]!.properties.messageId;

beforeAll(async () => {
  h.vhost = await freshVhost();
  await Promise.all([restorePostgres(postgres.url, fixture), restoreRedis(redis.url, fixture)]);
  await restoreTopology(await h.raw(), fixture);
  due = await restoreMessages(await h.raw(), fixture);

  app = await h.boot(topology, {}, { imports: [DeadLetterModule] });
  for (const listener of Object.values(listeners)) {
    await app.registry.register(listener, ({ name }: { name: string }, context: MessageContext) =>
      handled.push({ name, at: Date.now(), context }),
    );
  }
});

afterAll(async () => {
  await h.reset();
  await h.vhost.remove();
});

it('boots on the stored queues and exchanges with no complaint, and their bindings still route', async () => {
  expect(h.logs.items.filter((line) => /^error|used as it is/.test(line))).toEqual([]);
  expect((await app.health.report()).status).toBe('up');

  await app.template.convertAndSend('shop', 'region', 1, { headers: { region: 'eu' } });
  await app.template.convertAndSend('shop', 'nowhere', 2);

  expect((await h.take('eu')).content.toString()).toBe('1');
  expect((await h.take('unrouted')).content.toString()).toBe('2');
});

it('creates queues that the release could still declare', async () => {
  const empty = new Harness();
  empty.vhost = await freshVhost();
  h.defer(() => empty.reset().then(() => empty.vhost.remove()));
  await empty.boot([...topology, listeners.orders.bindings.queue, listeners.payments.bindings.queue]);

  for (const name of ['orders', 'payments', 'eu', 'unrouted']) {
    const { options } = fixture.queues.find((it) => it.name === name)!;
    const channel = await empty.raw();
    await channel.checkQueue(name);
    await expect(channel.assertQueue(name, options)).resolves.toMatchObject({ queue: name });
  }
});

it('lists and replays what a listener parked, a member of a pack included', async () => {
  const service = app.app.get(DeadLetterService);

  expect(await service.list('orders.dlq')).toMatchObject({
    total: 2,
    groups: [{ error: 'orders are down', failedIn: 'orders', count: 2 }],
  });
  expect(await service.replay('orders.dlq')).toMatchObject({ replayed: 2, kept: 0 });

  expect((await handling('order')).context).toMatchObject({
    ...sentTo('orders'),
    attempt: 1,
    headers,
    properties: { messageId: 'order', correlationId: 'c-1', type: 'order.placed' },
  });
  expect((await handling('member 0')).context.properties.messageId).toBe(storedId('orders.dlq', 1));
});

it('shows and replays what went through a dead-letter exchange, each to its own queue', async () => {
  const service = app.app.get(DeadLetterService);

  expect(await service.show('failed')).toMatchObject([
    { ...sentTo('payments'), failedIn: 'payments', error: 'payments are down' },
    { ...sentTo('refunds'), failedIn: 'refunds', error: 'rejected' },
  ]);
  expect(await service.replay('failed')).toMatchObject({ replayed: 2, kept: 0 });

  for (const name of ['payment', 'refund']) {
    const queue = `${name}s`;
    expect((await handling(name)).context).toMatchObject({ ...sentTo(queue), queue, attempt: 1, headers });
  }
});

it('gives a message that waited for a retry its next attempt', async () => {
  expect((await handling('email')).context).toMatchObject({ ...sentTo('emails'), attempt: 2, headers });
});

it.each(['in a bucket', 'between waits'])(
  'delivers a delayed message that was %s, and not early',
  async (name) => {
    const { at, context } = await handling(name);

    expect(context).toMatchObject({ ...sentTo('reminders'), headers, properties: { messageId: name } });
    expect(at).toBeGreaterThanOrEqual(due.get(name)!);
  },
);

it.each(['plain', 'zipped'])('hands over the members of a %s pack, under their ids', async (kind) => {
  const packId = storedId('events', kind === 'plain' ? 0 : 1);

  for (const index of [0, 1])
    expect((await handling(`${kind} ${index}`)).context.properties.messageId).toBe(`${packId}:${index}`);
});

it('handles the message that the release died on, beside the queue that counted the crash', async () => {
  expect((await handling('report')).context).toMatchObject({ ...sentTo('reports'), headers });
});

it.each(STORES)('skips the keys that are in %s, and answers with the stored reply', async (store) => {
  const idempotencyStore =
    store === 'postgres'
      ? new PostgresIdempotencyStore({ connectionString: postgres.url })
      : new RedisIdempotencyStore({ url: redis.url });
  const { app, registry, template } = await h.boot([], { idempotencyStore });
  const ran: string[] = [];
  await registry.register({ ...charges(store), concurrency: 1 }, ({ key }: { key: string }) => {
    ran.push(key);
    return { receipt: 'from today' };
  });
  const charge = (key: string) => template.convertSendAndReceive('', `charges.${store}`, { key });

  expect(await charge('answered')).toEqual({ receipt: 'from the release' });
  await template.convertAndSend('', `charges.${store}`, { key: LONG_KEY });
  expect(await charge('new')).toEqual({ receipt: 'from today' });

  expect(ran).toEqual(['new']);
  await app.close();
});
