import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { describe, expect, it } from '@jest/globals';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  AnonymousQueue,
  Binding,
  DirectExchange,
  FanoutExchange,
  HeadersExchange,
  Queue,
  RabbitAdmin,
  RabbitListener,
  RabbitModule,
  TopicExchange,
  type Declarable,
  type ListenerOptions,
  type QueueOptions,
  type RabbitModuleOptions,
  type TopologyDifference,
} from 'nestjs-warren';
import { until } from '#servers';
import { useHarness } from './support/harness.js';
import { Inbox } from './support/inbox.js';

const h = useHarness();
const management = process.env.RABBITMQ_MANAGEMENT_URL;
const orders = new TopicExchange('orders');
const work = new Queue('work');

function listener(options: ListenerOptions, handle: () => unknown = () => {}) {
  @Injectable()
  class Listener {
    @RabbitListener(options)
    handle() {
      return handle();
    }
  }
  return Listener;
}

const partitioned = (partitions: number) =>
  listener({
    id: 'p',
    queues: new Queue('p', { singleActiveConsumer: true }),
    ordered: { key: String, partitions },
  });

/** As a deploy pipeline does it: the app is created, and never initialised. */
async function diffOf(parts: any[], options: Partial<RabbitModuleOptions> = {}) {
  @Module({
    imports: [RabbitModule.forRoot({ urls: h.url, management, ...options })],
    providers: parts.map((it, n) =>
      typeof it === 'function' ? it : { provide: `value ${n}`, useValue: it },
    ),
  })
  class AppModule {}
  const app = await NestFactory.create(AppModule, { logger: false, abortOnError: false });
  h.defer(() => app.close());
  return app.get(RabbitAdmin).diff();
}

const brief = (all: TopologyDifference[]) =>
  all.map(({ severity, kind, names }) => `${severity} ${kind} ${names.join()}`);
const setPolicy = (name: string, pattern: string, definition: object, more = {}, kind = 'policies') =>
  h.vhost.management.put(`${kind}/${h.vhost.name}/${name}`, {
    pattern,
    definition,
    'apply-to': 'queues',
    ...more,
  });
const complaints = () => h.logs.items.filter((line) => /^(warn|error)/.test(line));

async function stub(handle: RequestListener) {
  const server = createServer(handle);
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  h.defer(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

it('finds nothing to say about a running app with typed arguments, helpers and an anonymous queue', async () => {
  const match = { 'x-match': 'all', n: 5, big: { '!': 'long', value: 7 }, on: true, ratio: 0.5 };
  const { admin, template } = await h.boot(
    [
      listener({ bindings: { queue: work, exchange: orders, key: '#' } }, () =>
        Promise.reject(new Error('no')),
      ),
      listener({ id: 'each', bindings: { queue: new AnonymousQueue(), exchange: orders, key: '#' } }),
      listener({ id: 'full', queues: new Queue('full', { maxLength: 5 }) }),
      new Binding({
        queue: work,
        exchange: new HeadersExchange('h', { alternate: orders }),
        arguments: match,
      }),
    ],
    { management },
  );
  await template.convertAndSend('orders', 'k', 1);
  await template.convertAndSend('orders', 'k', 1, { delay: 60_000 });
  await until(() => admin.getQueueInfo('work.retry.1000'));

  expect(await admin.diff()).toEqual([]);
});

describe('before a deploy', () => {
  it('reports each kind, and changes and consumes nothing, as a user with no permission on any name', async () => {
    const old = await h.boot([new Binding({ queue: work, exchange: orders, key: 'old' })]);
    await old.template.convertAndSend('orders', 'old', 1);
    await old.app.close();
    await setPolicy('tidy', 'dlq$', { 'message-ttl': 60_000 });
    const { name: user, management: api } = h.vhost;
    await api.put(`users/${user}`, { password: 'p', tags: 'management' });
    h.defer(() => api.delete(`users/${user}`));
    await api.put(`permissions/${user}/${user}`, { configure: '^$', write: '^$', read: '^$' });
    const everything = () =>
      Promise.all(
        ['queues', 'exchanges', 'bindings'].map((it) => api.get(`${it}/${user}?columns=name,source`)),
      );
    const before = await everything();
    const calls = new Inbox();

    const found = await diffOf(
      [
        listener({ bindings: { queue: new Queue('work', { ttl: 5 }), exchange: orders, key: 'new' } }, () =>
          calls.push(1),
        ),
        new Binding({ queue: new Queue('new'), exchange: 'misspelt' }),
      ],
      { credentials: { username: user, password: 'p' }, management: `http://${new URL(management!).host}` },
    );

    expect(
      found.filter((it) => !it.names[0]!.startsWith('warren.')).map((it) => [it.severity, it.message]),
    ).toEqual([
      [
        'error',
        expect.stringMatching(/^Queue "work" exists with x-message-ttl = none, but .* = 5\..*warren move/),
      ],
      ['error', expect.stringContaining('no exchange "misspelt"')],
      [
        'error',
        expect.stringContaining(
          'The policy "tidy" sets message-ttl = 60000 on "work.dlq". The broker removes',
        ),
      ],
      ['warning', expect.stringContaining('"work" to "orders" with the key "old" is not in the code')],
    ]);
    expect(await everything()).toEqual(before);
    expect(await api.get(`connections/username/${user}`).catch(() => [])).toEqual([]);
    expect([calls.items, (await h.take('work')).fields.redelivered]).toEqual([[], false]);
  });

  it('calls a definition an error exactly if the broker refuses it', async () => {
    const additions: QueueOptions[] = [
      { ttl: 1000 },
      { maxLength: 5 },
      { deadLetterExchange: 'dlx' },
      { singleActiveConsumer: true },
      { noDefaultArguments: true },
      { arguments: { 'x-team': 'a', 'x-max-teams': 1, 'x-queue-owner': 'a', 'x-dead-letter-note': 'a' } },
    ];
    const changes = (['classic', 'quorum'] as const).flatMap((type) =>
      additions.flatMap((it) => [
        [{ type }, { type, ...it }],
        [{ type, ...it }, { type }],
      ]),
    );
    const pairs = changes.map(([a, b], n): Declarable[] => [new Queue(`q${n}`, a), new Queue(`q${n}`, b)]);
    pairs.push(
      [new Queue('classic', { type: 'classic' }), new Queue('classic')],
      [new TopicExchange('type'), new DirectExchange('type')],
      [new TopicExchange('durable', { durable: false }), new TopicExchange('durable')],
      [new TopicExchange('internal'), new TopicExchange('internal', { internal: true })],
      [new TopicExchange('alternate', { alternate: 'x' }), new TopicExchange('alternate')],
      [
        new TopicExchange('custom', { arguments: { team: 'a', 'x-expires': 1 } }),
        new TopicExchange('custom'),
      ],
    );
    await (await h.boot(pairs.map(([existing]) => existing))).app.close();
    const wanted = pairs.map(([, it]) => it as Queue);

    const errors = (await diffOf(wanted)).filter(({ severity }) => severity === 'error');

    const { admin } = await h.boot();
    const refused = await Promise.all(
      wanted.map((it) =>
        admin.declare(it).then(
          () => [],
          () => [it.name],
        ),
      ),
    );
    expect([...new Set(errors.flatMap(({ names }) => names))]).toEqual(refused.flat());
    expect(refused.flat().length).toBeGreaterThan(20);
    expect(refused.flat().length).toBeLessThan(wanted.length - 5);
  });

  it('reports another number of partitions', async () => {
    await h.boot([partitioned(2)]);

    expect(await diffOf([partitioned(2)])).toEqual([]);
    expect(await diffOf([partitioned(4)])).toMatchObject([
      { severity: 'error', message: expect.stringContaining('has 4 partitions, but "p" has 2') },
    ]);
  });

  it('says what is missing when the app may not declare it', async () => {
    expect(brief(await diffOf([work, orders], { declare: false }))).toEqual([
      'error missing work',
      'error missing orders',
    ]);
  });
});

it("reports the binding that the code has lost, and none of another service's", async () => {
  const [dlx, shared] = [new DirectExchange('dlx'), new Queue('shared.dlq')];
  const bind = (queue: Queue | string, key: string, exchange: any = orders) =>
    new Binding({ queue, exchange, key });
  const theirs = new Queue('theirs', { type: 'classic', deadLetterExchange: dlx });
  const headers = new Binding({ queue: work, exchange: 'amq.headers', arguments: { region: 'eu', n: 1 } });
  const before = [bind(work, 'old'), headers, bind(theirs, 'a'), bind(shared, 'theirs', dlx)];
  await h.boot([...before, bind(new Queue('borrowed'), 'b'), bind(new Queue('audit'), 'c')]);
  const { admin, template } = await h.boot(
    [
      listener({ id: 'own', bindings: { queue: work, exchange: orders, key: 'new' } }),
      listener({ id: 'borrowed', queues: 'borrowed' }),
      theirs,
      bind(shared, 'ours', dlx),
      bind('audit', 'd'),
    ],
    { management },
  );

  const found = await admin.diff();
  expect(brief(found)).toEqual(['warning binding work', 'warning binding work', 'info binding audit']);
  await until(() => complaints().length === 2);

  for (const { binding } of found.slice(0, 2)) await admin.removeBinding(binding!);
  await expect(template.convertAndSend('orders', 'old', 1)).rejects.toMatchObject({ code: 'UNROUTABLE' });
  expect(brief(await admin.diff())).toEqual(['info binding audit']);
});

describe('policies', () => {
  const [ttl, reject] = [{ 'message-ttl': 500 }, { overflow: 'reject-publish' }];
  const dlx = { 'dead-letter-exchange': 'dlx' };

  it('judges each setting by the queue that it applies to', async () => {
    const cases: [queue: string, definition: object, severity?: string][] = [
      ['a.dlq', ttl, 'error'],
      ['b.dlq', { ...ttl, ...dlx }, 'error'],
      ['c.dlq', { expires: 60_000 }, 'error'],
      ['d.dlq', { 'max-length': 10 }, 'info'],
      ['e.dlq', { 'max-length-bytes': 10, overflow: 'drop-head' }, 'error'],
      ['format-1.dlq', { 'max-length': 10 }, 'error'],
      ['f.dlq', { 'delivery-limit': 5 }, 'error'],
      ['a.retry.1000', ttl, 'warning'],
      ['b.retry.1000', { 'message-ttl': 1000, 'delivery-limit': 5 }],
      ['c.retry.1000', { overflow: 'drop-head' }, 'error'],
      ['a.retry.77', { expires: 60_000 }, 'error'],
      ['p.partition.0', { 'dead-letter-exchange': 'amq.topic' }],
      ['p.partition.1', ttl, 'error'],
      ['a.crashes', { expires: 7 * 86_400_000 }],
      ['a', ttl, 'error'],
      ['b', { ...ttl, ...dlx }, 'warning'],
      ['c', { ...ttl, ...dlx, ...reject, 'dead-letter-strategy': 'at-least-once' }],
      ['d', { ...ttl, 'dead-letter-exchange': 'amq.topic' }, 'error'],
      ['e', { 'max-length': 8_000_000, ...reject, 'delivery-limit': 2_147_483_647 }],
      ['f', { 'max-length': 10 }, 'error'],
      ['warren.delay.@g', ttl, 'error'],
      ['warren.delay.@g.4096', ttl],
      ['warren.delay.@g.8192', { expires: 60_000 }, 'error'],
      ['somebody-elses', ttl],
    ];
    const raw = await h.raw();
    for (const name of ['format-1.dlq', 'a.retry.77', 'warren.delay.@g', 'somebody-elses'])
      await raw.assertQueue(name);
    await Promise.all(cases.map(([queue, definition], n) => setPolicy(`p${n}`, `^${queue}$`, definition)));
    const queues = ['a', 'b', 'c', 'd', 'e', 'f', 'format-1'].map((name) => new Queue(name));

    const found = await diffOf(
      [
        listener({ queues }),
        partitioned(2),
        new Binding({ queue: new Queue('dead'), exchange: new FanoutExchange('dlx') }),
      ],
      { delayGroup: 'g' },
    );

    expect(brief(found).sort()).toEqual(
      cases.flatMap(([queue, , severity]) => (severity ? `${severity} policy ${queue}` : [])).sort(),
    );
  });

  it("goes by priority and target, adds the operator's policy, and counts either of two that tie", async () => {
    await setPolicy('broad', '^[abcd]', ttl);
    await setPolicy('shield', '(?i)\\A[AB]', reject, { priority: 5 });
    await setPolicy(
      'exchanges',
      '.*',
      { 'alternate-exchange': 'x' },
      { priority: 9, 'apply-to': 'exchanges' },
    );
    await setPolicy('a-tie', '^d', reject);
    await setPolicy('cap', '^b\\z', { expires: 1000 }, {}, 'operator-policies');
    await setPolicy('posix', '^[[:digit:]]', ttl);

    const found = await diffOf(['a', 'b', 'c', 'd'].map((name) => new Queue(name)));

    expect(brief(found)).toEqual(['error policy b', 'error policy c,d', 'warning policy ']);
    expect(found.map(({ message }) => message.slice(0, 25))).toEqual([
      'The operator policy "cap"',
      'The policy "broad" sets m',
      'The policy "posix" has a ',
    ]);
  });

  it('only warns about delay queues that the app has never needed', async () => {
    await setPolicy('delays', '^warren', { expires: 1000 });

    expect(await diffOf([])).toMatchObject([{ severity: 'warning' }]);
  });

  it('warns after the boot, and is degraded until the policy is gone', async () => {
    await setPolicy('tidy', '^work', { 'message-ttl': 60_000 });
    const { admin, health, events } = await h.boot([listener({ queues: work })], { management });

    const line = await h.logs.first((it) => it.startsWith('warn'));
    expect(line).toContain('sets message-ttl = 60000 on "work", "work.dlq"');
    expect(await health.report()).toMatchObject({ status: 'degraded', problems: [line.slice(6)] });

    const changes = new Inbox();
    events.on('diff', changes.push);
    await h.vhost.management.delete(`policies/${h.vhost.name}/tidy`);
    await admin.diff();
    expect([changes.items, (await health.report()).status]).toEqual([[{ differences: [] }], 'up']);
  });

  it('stays up under a policy that is accepted', async () => {
    await setPolicy('retention', 'work.dlq', ttl);
    const options = { management, acceptedPolicies: ['retention'] };
    const { admin, health } = await h.boot([listener({ queues: work })], options);

    expect(brief(await admin.diff())).toEqual(['info policy work.dlq']);
    expect([complaints(), (await health.report()).status]).toEqual([[], 'up']);
  });
});

describe('the management API', () => {
  it('is named as the remedy when there is none, and the boot says nothing', async () => {
    const { admin } = await h.boot([work]);

    await expect(admin.diff()).rejects.toMatchObject({
      code: 'INVALID_OPTIONS',
      message: expect.stringContaining('"management" option'),
    });
    expect(h.logs.items.join()).not.toContain('management');
  });

  it('costs one quiet line when it refuses the user', async () => {
    const stranger = Object.assign(new URL(management!), { username: 'nobody', password: 's3cret' });
    const { admin, health } = await h.boot([work], { management: stranger.href });

    const line = await h.logs.first((it) => it.includes('not compared'));
    expect(line).toMatch(/^log: .*give the user the tag "management"/);
    expect(line).not.toContain('s3cret');
    expect([complaints(), (await health.report()).status]).toEqual([[], 'up']);
    await expect(admin.diff()).rejects.toMatchObject({ code: 'ACCESS_REFUSED' });
  });

  it('holds up neither the boot nor the shutdown when it does not answer', async () => {
    const seen = new Inbox();
    const silent = await stub(
      ({ socket }) => (seen.push('asked'), socket.on('close', () => seen.push('closed'))),
    );
    const { app, health } = await h.boot([work], { management: silent });
    await seen.take(1);
    expect([(await health.report()).status, seen.items]).toEqual(['up', ['asked']]);

    await app.close();

    await until(() => seen.items.includes('closed'), { timeout: 5000 });
    expect(h.logs.items.join()).not.toContain('not compared');
  });

  it('is read to its last page, and needs no statistics', async () => {
    const queue = (name: string) => ({
      name,
      type: 'classic',
      durable: true,
      auto_delete: false,
      arguments: {},
    });
    const policy = { name: 'p', pattern: '^b$', priority: 0, 'apply-to': 'all', definition: { expires: 1 } };
    const paged = await stub((request, response) => {
      const { pathname, searchParams } = new URL(request.url!, 'http://stub');
      const page = { items: [queue(searchParams.get('page') === '1' ? 'a' : 'b')], page_count: 2 };
      const replies: Record<string, unknown> = { queues: page, policies: [policy] };
      response.end(JSON.stringify(replies[pathname.split('/')[2]!] ?? []));
    });

    expect(brief(await diffOf([listener({ queues: ['a', 'b'] })], { management: paged }))).toEqual([
      'error policy b',
    ]);
  });
});
