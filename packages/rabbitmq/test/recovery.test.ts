import { describe, expect, it } from '@jest/globals';
import { AnonymousQueue, FanoutExchange, Queue, type MessageContext, type RabbitEvents } from 'nestjs-warren';
import { freePort, until } from '#servers';
import { proxyFor } from './support/faults.js';
import { useHarness } from './support/harness.js';
import { gate, Inbox } from './support/inbox.js';
import { codeOf, numbers } from './support/values.js';

const h = useHarness();
const work = new Queue('work');
const exchange = new FanoutExchange('all');

/** Resolves, with the milliseconds that it took, when a listener has gone down and come back. */
function recovery(events: RabbitEvents) {
  return new Promise<number>((resolve) => {
    let lostAt: number | undefined;
    const off = events.on('listener', ({ state }) => {
      if (state === 'recovering') lostAt ??= performance.now();
      if (state !== 'consuming' || lostAt === undefined) return;
      off();
      resolve(performance.now() - lostAt);
    });
  });
}

it('brings a deleted queue and its bindings back', async () => {
  const inbox = new Inbox();
  const { template, registry, events } = await h.boot();
  await registry.register({ id: 'work', bindings: { queue: work, exchange } }, inbox.push);

  const back = recovery(events);
  await (await h.raw()).deleteQueue('work');
  await back;
  await template.convertAndSend('all', '', 1);

  expect(await inbox.take(1)).toEqual([1]);
  expect(h.logs.items).toContain('warn: work is recovering: the broker cancelled its consumer.');
});

it('says down while a queue that it only refers to is gone, and consumes when it is back', async () => {
  const inbox = new Inbox();
  await (await h.raw()).assertQueue('theirs');
  const { registry, health } = await h.boot();
  await registry.register({ id: 'work', queues: 'theirs' }, inbox.push);

  await (await h.raw()).deleteQueue('theirs');
  await until(() => registry.get('work')!.reason?.includes("no queue 'theirs'"));
  expect(await health.report()).toMatchObject({
    status: 'down',
    connections: [{ state: 'connected' }, { state: 'connected' }],
  });

  await (await h.raw()).assertQueue('theirs');
  await h.publish('', 'theirs', '1');
  expect(await inbox.take(1)).toEqual([1]);
});

it('signals old handlers when the broker closes the connection, and acks nothing stale', async () => {
  const calls = new Inbox();
  const [old, fresh] = [gate(), gate()];
  const { app, template, registry, events } = await h.boot([], { shutdownTimeout: 0 });
  await registry.register({ id: 'work', queues: work }, (_, { signal, redelivered }: MessageContext) => {
    calls.push(signal);
    return (redelivered ? fresh : old).opened;
  });
  await template.convertAndSendAll('', 'work', numbers(5));
  await calls.take(5);

  const back = recovery(events);
  await h.vhost.management.closeConnections(h.vhost.name);
  await back;
  expect((await calls.take(10)).map(({ aborted }) => aborted)).toEqual([
    ...Array(5).fill(true),
    ...Array(5).fill(false),
  ]);

  // The old handlers end with the same tags as the new deliveries have.
  old.open();
  await template.convertAndSend('', 'work', 5);
  await app.close();
  await until(async () => (await h.depth('work')) >= 5);
});

it('brings an anonymous queue back even while the broker still holds the lost connection', async () => {
  const inbox = new Inbox();
  const proxy = await proxyFor(h);
  const { template, registry, events } = await h.boot([], { urls: proxy.url });
  const bindings = { queue: new AnonymousQueue(), exchange };
  await registry.register({ id: 'cache', bindings }, (_, { queue }: MessageContext) => inbox.push(queue));
  await template.convertAndSend('all', '', 'before');
  const held = await inbox.first();

  const back = recovery(events);
  proxy.cutClients();
  await back;
  await template.convertAndSend('all', '', 'after');

  await inbox.first((queue) => queue !== held);
  await expect(h.depth(held)).rejects.toThrow('RESOURCE_LOCKED');
});

it('notices a link that silently drops packets, and sends again what was unconfirmed', async () => {
  const inbox = new Inbox();
  const proxy = await proxyFor(h);
  const { template, registry, events } = await h.boot([], { urls: proxy.url, heartbeatSeconds: 1 });
  await registry.register({ id: 'work', queues: work }, (n, { properties }: MessageContext) =>
    inbox.push(`${String(n)} ${properties.messageId}`),
  );
  await template.convertAndSend('', 'work', 0, { messageId: 'm:0' });
  const lost = new Inbox();
  events.on('connection', ({ state, reason }) => state === 'connecting' && lost.push(reason));

  proxy.stall();
  const sends = Promise.all(
    [1, 2, 3].map((n) => template.convertAndSend('', 'work', n, { messageId: `m:${n}` })),
  );
  expect(await lost.take(2)).toEqual(['Heartbeat timeout', 'Heartbeat timeout']);
  proxy.resume();
  await sends;

  await inbox.first((it) => it === '3 m:3');
  expect([...new Set(inbox.items)]).toEqual(['0 m:0', '1 m:1', '2 m:2', '3 m:3']);
});

it('has the same connections, channels and consumers after 30 faults as before', async () => {
  const inbox = new Inbox();
  const proxy = await proxyFor(h);
  const { template, registry, events } = await h.boot([], { urls: proxy.url });
  await registry.register(
    { id: 'work', bindings: { queue: new Queue('work', { type: 'classic' }), exchange } },
    inbox.push,
  );
  const raw = await h.raw();
  const { management, name } = h.vhost;
  const counts = async () => {
    const paths = [`vhosts/${name}/connections`, `vhosts/${name}/channels`, `consumers/${name}`];
    return (await Promise.all(paths.map((path) => management.get<unknown[]>(path))))
      .map((it) => it.length)
      .join();
  };
  // The test's own client has one connection and one channel.
  const expected = '3,3,1';
  await template.convertAndSend('all', '', 'before');
  await until(async () => (await counts()) === expected);

  for (const fault of numbers(30)) {
    const back = recovery(events);
    if (fault % 3 === 0) await raw.deleteQueue('work');
    else proxy.cut();
    await back;
    if (fault % 10 === 0)
      expect(await codeOf(template.convertAndSend('missing', '', 1))).toBe('EXCHANGE_NOT_FOUND');
  }

  await template.convertAndSend('all', '', 'after');
  await inbox.first((it) => it === 'after');
  await until(async () => (await counts()) === expected);
  expect(proxy.connections).toBe(2);
}, 180_000);

describe('while the broker is away', () => {
  async function outage(template = {}) {
    const proxy = await proxyFor(h);
    const app = await h.boot([work], { urls: proxy.url, template });
    const down = new Inbox();
    app.events.on('connection', ({ reason }) => reason?.includes('cannot be reached') && down.push(reason));
    proxy.refuse();
    proxy.cut();
    await down.take(2);
    return { ...app, proxy };
  }

  it('at most maxPending sends wait, and they go out in order when it is back', async () => {
    const inbox = new Inbox();
    const { template, registry, proxy } = await outage({ maxPending: 100 });

    const codes = numbers(150).map((n) => codeOf(template.convertAndSend('', 'work', n)));
    expect(await Promise.all(codes.slice(100))).toEqual(Array(50).fill('BUFFER_FULL'));
    proxy.accept();

    expect(await Promise.all(codes.slice(0, 100))).toEqual(Array(100).fill('ok'));
    expect(await h.depth('work')).toBe(100);
    await registry.register({ id: 'work', queues: 'work' }, inbox.push);
    expect(await inbox.take(100)).toEqual(numbers(100));
  });

  it('the waiting sends are bounded in bytes too', async () => {
    const { template, proxy } = await outage({ maxPendingBytes: 2500 });

    const codes = numbers(3).map(() => codeOf(template.convertAndSend('', 'work', Buffer.alloc(1000))));
    proxy.accept();

    expect(await Promise.all(codes)).toEqual(['ok', 'ok', 'BUFFER_FULL']);
  });

  it('a send that is reported as not sent is never sent later', async () => {
    const { template, proxy } = await outage({ timeout: 300 });
    const controller = new AbortController();

    const sends = Promise.allSettled([
      template.convertAndSend('', 'work', 1),
      template.convertAndSend('', 'work', 2, { timeout: 20 }),
      template.convertAndSend('', 'work', 3, { signal: controller.signal }),
      template.convertSendAndReceive('', 'work', 4),
      template.convertAndSend('', 'work', 5, { delay: 1 }),
    ]);
    controller.abort();
    const timedOut = {
      code: 'PUBLISH_TIMEOUT',
      outcome: 'not-sent',
      message: expect.stringContaining('cannot be reached'),
    };
    expect(await sends).toMatchObject(
      [timedOut, timedOut, { code: 'ABORTED', outcome: 'not-sent' }, timedOut, timedOut].map((reason) => ({
        reason,
      })),
    );

    proxy.accept();
    await template.convertAndSend('', 'work', 'last', { timeout: 30_000 });
    expect(await h.depth('work')).toBe(1);
  });

  it('a few lines are logged, however many attempts fail', async () => {
    const attempts = new Inbox();
    const proxy = await proxyFor(h);
    const { username, password } = new URL(h.url);
    const credentials = () => (attempts.push(1), { username, password });
    const { template, registry } = await h.boot([work], { urls: proxy.url, credentials });
    for (const id of ['a', 'b', 'c']) await registry.register({ id, queues: 'work' }, () => {});
    const before = h.logs.items.length;

    proxy.refuse();
    proxy.cut();
    await attempts.take(12);
    proxy.accept();
    await template.convertAndSend('', 'work', 1);

    expect(
      h.logs.items
        .slice(before)
        .map((line) => /was lost|is waiting|is open/.exec(line)?.[0] ?? line)
        .sort(),
    ).toEqual(['is open', 'is waiting', 'was lost'].flatMap((it) => [it, it]));
  });
});

it('reports an unconfirmed send as unknown when its timeout passes', async () => {
  const proxy = await proxyFor(h);
  const { template } = await h.boot([work], { urls: proxy.url, template: { timeout: 300 } });
  await Promise.all(numbers(3).map((n) => template.convertAndSend('', 'work', n, { timeout: 30_000 })));

  proxy.stall();

  await expect(template.convertAndSend('', 'work', 1)).rejects.toMatchObject({
    code: 'PUBLISH_TIMEOUT',
    outcome: 'unknown',
  });
  proxy.resume();
});

it('tries every node at once, before any pause', async () => {
  const dead = await Promise.all(
    numbers(8).map(async () => `amqp://127.0.0.1:${await freePort()}/${h.vhost.name}`),
  );

  await h.boot([], { urls: [...dead, h.url] });

  expect(h.logs.items.filter((line) => !line.includes('is open'))).toEqual([]);
});

it('replaces a connection on which confirms have stopped, long before the heartbeat would', async () => {
  const proxy = await proxyFor(h);
  const { template } = await h.boot([work], { urls: proxy.url, heartbeatSeconds: 60 });
  await Promise.all(numbers(3).map((n) => template.convertAndSend('', 'work', n)));

  proxy.stall();
  const sent = template.convertAndSend('', 'work', 3);
  await h.logs.first((line) => line.includes('was lost: the broker did not confirm a send within 10000 ms'));
  proxy.resume();

  await sent;
  expect(await h.depth('work')).toBeGreaterThanOrEqual(4);
});
