import { expect, it } from '@jest/globals';
import { Queue, RetryInterceptorBuilder } from 'nestjs-warren';
import { until } from '#servers';
import { startConsumer } from './support/consumer-process.js';
import { proxyFor } from './support/faults.js';
import { useHarness } from './support/harness.js';
import { Inbox } from './support/inbox.js';
import { numbers } from './support/values.js';

const h = useHarness();

it('loses none of 200 messages when their consumer is killed', async () => {
  const { template } = await h.boot([new Queue('work')]);
  await template.convertAndSendAll('', 'work', numbers(200));
  const started = new Inbox();
  const { child, ended } = startConsumer(h, started, { hang: true });
  await started.take(64);

  child.kill('SIGKILL');
  await ended;

  await until(async () => (await h.depth('work')) === 200);
});

it.each([
  ['a quorum queue', {}],
  ['a classic queue', { queue: { type: 'classic' } }],
  ['an ordered queue', { queue: { singleActiveConsumer: true } }],
  ['a queue ordered by key', { queue: { singleActiveConsumer: true }, keyed: true }],
] as [string, any][])(
  'on %s parks a message that kills the process within 8 restarts, and none of 200 around it',
  async (_, options) => {
    const { template, registry, admin } = await h.boot([
      new Queue('work', options.queue),
      new Queue('work.dlq'),
    ]);
    await template.convertAndSendAll('', 'work', [...numbers(100), 'poison', ...numbers(200).slice(100)]);
    const [handled, parked] = [new Inbox(), new Inbox()];
    await registry.register({ id: 'parked', queues: 'work.dlq' }, (payload, { headers }: any) =>
      parked.push([payload, headers['x-exception-message']]),
    );

    let restarts = 0;
    while (
      (await Promise.race([
        startConsumer(h, handled, options).ended,
        parked.first().then(() => 'parked'),
      ])) !== 'parked'
    ) {
      expect(++restarts).toBeLessThanOrEqual(8);
    }

    await until(() => new Set(handled.items).size === 200);
    expect(parked.items).toEqual([
      ['poison', 'The process died 4 times in a row while it was handling this message.'],
    ]);
    expect((await admin.getQueueInfo('work'))!.messageCount).toBe(0);
    if (options.queue?.singleActiveConsumer) {
      const firsts = [...new Set<number>(handled.items)];
      // The keys are the lengths of the numbers.
      const inLanes = options.keyed ? firsts.toSorted((a, b) => `${a}`.length - `${b}`.length) : firsts;
      expect(inLanes).toEqual(numbers(200));
    }
  },
  120_000,
);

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

it.each(['answers', 'stalls', 'is gone'])(
  'leaves no timer or socket after close() when the broker %s',
  async (state) => {
    const output = new Inbox();
    const proxy = await proxyFor(h);
    const { child, ended } = startConsumer(h, output, { url: proxy.url, closeWhenTold: true });
    await output.first();

    if (state === 'stalls') proxy.stall();
    if (state === 'is gone') await proxy.stop();
    child.kill('SIGUSR2');

    expect(await ended).toEqual([0, null]);
    expect(output.items).toContain(3);
  },
);
