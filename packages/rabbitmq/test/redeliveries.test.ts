import { expect, it } from '@jest/globals';
import { Queue, RetryInterceptorBuilder } from 'nestjs-warren';
import { until } from '#servers';
import { proxyFor } from './support/faults.js';
import { useHarness } from './support/harness.js';
import { gate, Inbox } from './support/inbox.js';
import { numbers } from './support/values.js';

const h = useHarness();
const classic = (name: string) => [new Queue(name, { type: 'classic' })];

it('never parks a good message over deploys and lost connections that keep meeting it at work', async () => {
  const calls = new Inbox();
  const queues = new Queue('work', { singleActiveConsumer: true });
  const retry = RetryInterceptorBuilder.stateless().backOffOptions(600_000, 1, 600_000).build();
  const proxy = await proxyFor(h);
  await (await h.boot([queues])).template.convertAndSend('', 'work', 'good');

  for (const round of numbers(18)) {
    const { app, registry } = await h.boot([], { urls: proxy.url, shutdownTimeout: 10 });
    // In turn it waits to retry, and hangs past the deadline.
    await registry.register({ id: 'work', queues, retry }, () => {
      calls.push(round);
      return round < 6 ? Promise.reject(new Error('no')) : new Promise(() => {});
    });
    await calls.first((it) => it === round);
    if (round >= 12) {
      const before = calls.items.length;
      proxy.cut();
      await calls.take(before + 1);
    }
    await app.close();
  }

  expect(await h.depth('work.dlq')).toBe(0);
}, 120_000);

it('keeps its concurrency when two instances on a classic queue each lose their connection', async () => {
  const { template } = await h.boot(classic('work'));
  const held = gate();
  const instances = [];
  for (const _ of numbers(2)) {
    const proxy = await proxyFor(h);
    const { registry } = await h.boot([], { urls: proxy.url, shutdownTimeout: 10 });
    const running = new Set<unknown>();
    await registry.register(
      { id: 'work', queues: classic('work'), concurrency: 8, prefetch: 8 },
      (n, { signal }) => {
        running.add(n);
        signal.addEventListener('abort', () => running.delete(n));
        return held.opened;
      },
    );
    instances.push({ proxy, running });
  }
  await template.convertAndSendAll('', 'work', numbers(16));

  for (const { proxy, running } of [...instances, ...instances, ...instances]) {
    await until(() => running.size === 8);
    proxy.cut();
    await until(() => running.size < 8);
  }
  for (const { running } of instances) await until(() => running.size === 8);

  held.open();
  await until(async () => (await h.depth('work.crashes')) === 0);
  expect(await h.depth('work.dlq')).toBe(0);
});

it('needs one more queue for 128 packs that a cut connection hands back', async () => {
  const { template } = await h.boot(classic('work'));
  await template.convertAndSendAll('', 'work', numbers(12_800), { pack: 100 });
  const proxy = await proxyFor(h);
  const { registry } = await h.boot([], { urls: proxy.url });
  const [cut, handled] = [gate(), new Inbox()];
  await registry.register({ id: 'work', queues: classic('work') }, (n, { redelivered }) =>
    redelivered ? handled.push(n) : cut.opened,
  );
  await until(async () => (await h.depth('work')) === 0);

  proxy.cut();
  await until(() => h.logs.items.some((it) => it.startsWith('warn')));
  cut.open();

  await until(() => handled.items.length >= 12_800);
  const queues = await h.vhost.management.get<{ name: string }[]>(`queues/${h.vhost.name}`);
  expect(queues.map(({ name }) => name).filter((name) => name.startsWith('work'))).toEqual([
    'work',
    'work.crashes',
    'work.dlq',
  ]);
});
