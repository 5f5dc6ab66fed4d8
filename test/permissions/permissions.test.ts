import { readFileSync } from 'node:fs';
import { afterEach, describe, expect, it } from '@jest/globals';
import {
  AnonymousQueue,
  MessageContract,
  Queue,
  RetryAfterError,
  TopicExchange,
  type RabbitModuleOptions,
} from 'nestjs-warren';
import { DeadLetterModule, DeadLetterService } from 'nestjs-warren/dead-letters';
import { Shovel } from 'nestjs-warren/links';
import { RabbitTelemetryModule } from 'nestjs-warren/opentelemetry';
import { PostgresOutbox } from 'nestjs-warren/postgres';
import pg from 'pg';
import { z } from 'zod';
import { startPostgres, until } from '#servers';
import { startSdk, stopSdk } from '../../packages/opentelemetry/test/support/sdk.js';
import { Broker } from '../../packages/rabbitmq/src/broker/broker.js';
import { quickRetry, useHarness, type App } from '../../packages/rabbitmq/test/support/harness.js';
import { Inbox } from '../../packages/rabbitmq/test/support/inbox.js';

const SECTION = /### Permissions\n(.*?)\n##/s.exec(readFileSync('docs/connections.md', 'utf8'))![1]!;
const KINDS = ['configure', 'write', 'read'];
const rows = SECTION.split('\n')
  .filter((line) => /^\|.*\| `/.test(line))
  .map((line) =>
    line
      .split('|')
      .slice(1, -1)
      .map((cell) => cell.trim().replaceAll('`', '')),
  );
/** Each permission on each pattern that the manual lists. */
const GRANTS = rows.flatMap(
  ([, names, kinds]) => kinds?.split(', ').map((kind) => ({ kind, names: names! })) ?? [],
);
const TAGS = rows.flatMap((cells) => (cells.length === 2 ? cells[1]! : []));
const patternsOf = (grants: typeof GRANTS) =>
  KINDS.map((kind) => grants.flatMap((it) => (it.kind === kind ? it.names : [])).join('|'));

const h = useHarness();
afterEach(stopSdk);
/** With no user, so that the app's own is sent. */
const managementUrl = `http://${new URL(process.env.RABBITMQ_MANAGEMENT_URL!).host}`;
const exchange = new TopicExchange('billing');
const bound = (queue: Queue) => ({ queue, exchange, key: queue.name });
const decline = () => Promise.reject(new Error('declined'));
const arrival = (queue: string) => until(async () => (await h.depth(queue)) > 0, { what: queue });
const complaints = () => h.logs.items.filter((line) => /^(warn|error)/.test(line));

/** The service of the manual's example, beside two others. Users belong to the whole broker, so its own has another name. */
async function billing(
  grants = GRANTS,
  tags: string[] = [],
  options: Partial<RabbitModuleOptions> = {},
  values: any[] = [],
) {
  const { name: user, management } = h.vhost;
  const raw = await h.raw();
  for (const name of ['orders', 'shipping']) await raw.assertExchange(name, 'topic');
  await raw.assertQueue('parcels');
  await raw.bindQueue('parcels', 'shipping', '#');
  await management.put(`users/${user}`, { password: 'p', tags: tags.join() });
  h.defer(() => management.delete(`users/${user}`).catch(() => {}));
  const [configure, write, read] = patternsOf(grants);
  await management.put(`permissions/${user}/${user}`, { configure, write, read });
  return h.boot(
    values,
    { credentials: { username: user, password: 'p' }, delayGroup: 'billing', ...options },
    { imports: [DeadLetterModule, RabbitTelemetryModule] },
  );
}

/** For each pattern in the manual, a use that rejects if a permission on it is missing. */
const USES: Record<string, (app: App) => Promise<unknown>> = {
  async billing({ registry, template }) {
    await registry.register({ id: 'plain', bindings: bound(new Queue('billing.plain')) }, () => {});
    await template.convertAndSend('billing', 'billing.plain', 1);
  },
  async amq({ registry, template }) {
    await registry.register({ id: 'asked', queues: new Queue('billing.asked') }, (n: number) => n + 1);
    expect(await template.convertSendAndReceive('', 'billing.asked', 1)).toBe(2);
  },
  async shipping({ template }) {
    await template.convertAndSend('shipping', 'parcel', 1);
    await h.take('parcels');
  },
  async orders({ registry }) {
    const seen = new Inbox();
    const bindings = { queue: new Queue('billing.orders'), exchange: 'orders', key: '#' };
    await registry.register({ id: 'orders', bindings }, seen.push);
    await h.publish('orders', 'order.placed', '1');
    await seen.take(1);
  },
  async delay({ template }) {
    const before = complaints().length;
    await template.convertAndSend('shipping', 'later', 1, { delay: 200 });
    // The listener that moves it on starts in the background, and can only log a refusal.
    await until(async () => (await h.depth('parcels')) > 0 || complaints()[before]);
    if (complaints()[before]) throw new Error(complaints()[before]);
    await h.take('parcels');
  },
  async gen({ registry, template }) {
    const bindings = { queue: new AnonymousQueue(), exchange, key: 'all' };
    await registry.register({ id: 'billing.each', bindings, retry: false }, (_, { queue }) => queue);
    expect(await template.convertSendAndReceive('billing', 'all', 1)).toMatch(/^warren\.gen-/);
  },
};

it('has a command in the manual that matches its table', () => {
  const command = /set_permissions(.*?)```/s.exec(SECTION)![1]!;

  expect(Array.from(command.matchAll(/'(.*)'/g), ([, pattern]) => pattern)).toEqual(patternsOf(GRANTS));
});

describe("with the manual's permissions and no tag", () => {
  it('sends, delays, answers, publishes by contract and relays an outbox', async () => {
    const postgres = await startPostgres();
    h.defer(() => postgres.stop());
    const client = new pg.Client(postgres.url);
    await client.connect();
    h.defer(() => client.end());
    const app = await billing(GRANTS, [], { outbox: new PostgresOutbox({ connectionString: postgres.url }) });
    const { template, registry, health } = app;

    for (const use of Object.values(USES)) await use(app);

    const seen = new Inbox();
    const contract = new MessageContract({ exchange, key: 'invoice', schema: z.object({ n: z.number() }) });
    await registry.register({ id: 'invoices', queues: new Queue('billing.invoices'), contract }, ({ n }) =>
      seen.push(n),
    );
    await template.publish(contract, { n: 1 });
    await client.query('BEGIN');
    await template.publish(contract, { n: 2 }, { transaction: client });
    await client.query('COMMIT');
    expect(await seen.take(2)).toEqual([1, 2]);
    expect([
      complaints().filter((it) => !it.includes('no balance')),
      (await health.report()).problems,
    ]).toEqual([[], []]);
  });

  it('retries, parks, guards against crashes, partitions, renews and measures', async () => {
    const sdk = startSdk();
    const { app, admin, template, registry, health } = await billing();
    const retry = quickRetry().build();
    const seen = new Inbox();

    // The second has a length limit, so its retries take another way back.
    for (const queue of [new Queue('billing.work'), new Queue('billing.limited', { maxLength: 100 })]) {
      let calls = 0;
      await registry.register({ id: queue.name, bindings: bound(queue), retry }, () =>
        calls++ === 0 ? Promise.reject(new RetryAfterError(100)) : decline(),
      );
      await template.convertAndSend('billing', queue.name, 1);
      await arrival(`${queue.name}.dlq`);
      expect(await h.depth(`${queue.name}${queue.name.endsWith('work') ? '' : '.due'}.retry.10`)).toBe(0);
    }

    // A classic queue's message is a suspect from its second delivery.
    await admin.declare(new Queue('billing.risky', { type: 'classic' }));
    await template.convertAndSend('', 'billing.risky', 'suspect');
    const raw = await h.raw();
    raw.reject((await raw.get('billing.risky')) as any, true);
    await registry.register({ id: 'risky', queues: 'billing.risky' }, async () =>
      seen.push(await h.depth('billing.risky.crashes')),
    );
    expect(await seen.take(1)).toEqual([1]);

    const queues = new Queue('billing.keyed', { singleActiveConsumer: true });
    await registry.register({ id: 'keyed', queues, ordered: { key: String, partitions: 2 } }, seen.push);
    await template.convertAndSendAll('', 'billing.keyed', ['a', 'b', 'c']);
    await seen.take(4);

    await template.convertAndSend('shipping', 'later', 1, { delay: 600_000 });
    await app.get(Broker, { strict: false }).renewal.renewAll();
    expect((await sdk.collect())['warren.queue.depth']).toContainEqual({
      'messaging.destination.name': 'billing.work.dlq',
      value: 1,
    });
    expect(complaints().filter((line) => !/declined|no balance|asked for a retry/.test(line))).toEqual([]);
    expect((await health.report()).problems).toEqual([]);
  });

  it('looks at, replays, purges and moves messages, and retires a queue', async () => {
    const { app, admin, template, registry } = await billing();
    const letters = app.get(DeadLetterService);
    await registry.register(
      { id: 'old', queues: new Queue('billing.old'), retry: quickRetry().build() },
      decline,
    );
    await template.convertAndSendAll('', 'billing.old', [1, 2, 3]);
    await until(async () => (await h.depth('billing.old.dlq')) === 3);
    await registry.unregister('old');
    await template.convertAndSend('', 'billing.old', 4);
    await admin.declare(new Queue('billing.new'));

    await template.convertAndSend('shipping', 'later', 1, { delay: 600_000 });

    expect(await letters.queues('billing.old')).toMatchObject([{ parked: 3 }]);
    expect(await letters.show('billing.old.dlq')).toHaveLength(3);
    await letters.purge('billing.old.dlq', { limit: 1 });
    await letters.replay('billing.old.dlq', { to: 'billing.new' });
    await letters.move('billing.old', 'billing.new');
    expect(await h.depth('billing.new')).toBe(3);
    const tagged = await billing(GRANTS, ['management'], { management: managementUrl });
    expect(await tagged.app.get(DeadLetterService).retire('billing.old')).toMatchObject({
      retired: true,
      queues: ['billing.old', 'billing.old.dlq', 'billing.old.retry.10', 'billing.old.retry.20'],
    });
    expect(complaints().filter((line) => !line.includes('declined'))).toEqual([]);
  });
});

describe('is refused without', () => {
  it.each(GRANTS)('$kind on $names', async (grant) => {
    const [, use] = Object.entries(USES).findLast(([word]) => grant.names.includes(word))!;
    const app = await billing(GRANTS.filter((it) => it !== grant));

    await expect(use(app)).rejects.toThrow(/access to (queue|exchange) .* refused/);
  });
});

it('shows a missing permission for the parking queue when the listener starts', async () => {
  const { registry } = await billing(KINDS.map((kind) => ({ kind, names: '^billing(\\.retry)?$' })));

  await expect(registry.register({ id: 'l', queues: new Queue('billing') }, () => {})).rejects.toMatchObject({
    code: 'ACCESS_REFUSED',
    message: expect.stringContaining('Queue "billing.dlq"'),
  });
});

it("uses the shared delay queues only with the manual's pattern for them", async () => {
  const names = /Add `(.*?)` to all three/.exec(SECTION)![1]!;
  const withNoGroup = {
    delayGroup: undefined,
    credentials: () => ({ username: h.vhost.name, password: 'p' }),
  };
  await expect(USES.delay!(await billing(GRANTS, [], withNoGroup))).rejects.toThrow("'warren.delay'");

  await USES.delay!(await billing([...GRANTS, ...KINDS.map((kind) => ({ kind, names }))], [], withNoGroup));
});

describe('the tag', () => {
  const management = managementUrl;
  const shovel = () =>
    new Shovel('parcels', {
      source: { queue: new Queue('billing.out') },
      destination: { uri: h.url, queue: 'parcels' },
    });
  const declareLink = (tags: string[]) => billing(GRANTS, tags, { management }, [shovel()]);
  const uses: Record<string, (tags: string[]) => Promise<unknown>> = {
    async management(tags) {
      const { app, admin } = await billing(GRANTS, tags, { management }, [new Queue('billing.old')]);
      expect(await admin.diff()).toEqual([]);
      expect(await app.get(DeadLetterService).queues()).toHaveLength(2);
      expect(await app.get(DeadLetterService).retire('billing.old')).toMatchObject({ retired: true });
    },
    async policymaker(tags) {
      await (await declareLink(tags)).template.convertAndSend('', 'billing.out', 1);
      await h.take('parcels');
    },
    async monitoring(tags) {
      const { health } = await declareLink(['policymaker', ...tags]);
      const { reason } = await until(async () =>
        (await health.report()).links.find((it) => it.state === 'up' || it.reason?.includes('refused')),
      );
      if (reason) throw new Error(reason);
    },
  };

  it.each(TAGS)('%s is needed, and is enough', async (tag) => {
    // Any other tag includes "management".
    const others = tag === 'management' ? [] : TAGS.filter((it) => it !== tag);
    await expect(uses[tag]!(others)).rejects.toThrow(`the tag "${tag}"`);

    await uses[tag]!([tag]);
  });
});
