import { describe, expect, it } from '@jest/globals';
import {
  Queue,
  QueueBuilder,
  RejectAndDontRequeueError,
  RetryInterceptorBuilder,
  type MessageContext,
} from 'nestjs-warren';
import { until } from '#servers';
import { proxyFor } from './support/faults.js';
import { quickRetry, useHarness } from './support/harness.js';
import { gate, Inbox } from './support/inbox.js';
import { numbers } from './support/values.js';

const h = useHarness();
const single = QueueBuilder.durable('work').singleActiveConsumer().build();
const byAccount = { key: ({ account }: any) => account };

it('keeps order through failures on a single-active queue, with an inherited stateful retry', async () => {
  const done = new Inbox();
  const { template, registry } = await h.boot([], {
    listenerDefaults: { retry: quickRetry().build(), concurrency: 10 },
  });
  await registry.register({ id: 'work', queues: single }, async (n: number, { attempt }: MessageContext) => {
    await new Promise(setImmediate);
    if (n === 7) throw new RejectAndDontRequeueError();
    if (n % 3 === 0 && attempt < 3) throw new Error('no');
    done.push(n);
  });

  await template.convertAndSendAll('', 'work', numbers(15));
  await template.convertAndSendAll('', 'work', numbers(30).slice(15), { pack: 5 });

  expect(await done.take(29)).toEqual(numbers(30).filter((n) => n !== 7));
  expect((await h.take('work.dlq')).content.toString()).toBe('7');
});

describe.each([
  ['a single-active quorum queue', { queues: single }],
  [
    'a single-active classic queue',
    { queues: QueueBuilder.durable('work').classic().singleActiveConsumer().build() },
  ],
  ['an exclusive consumer', { queues: new Queue('work', { type: 'classic' }), exclusive: true }],
  ['keys', { queues: single, ordered: { key: () => 'one' } }],
])('with %s, a standby takes over in order', (_, options) => {
  async function twoInstances() {
    const done = new Inbox();
    const [reached, hold] = [gate(), gate()];
    const proxy = await proxyFor(h);
    const [active, standby] = [await h.boot([], { urls: proxy.url }), await h.boot()];
    await active.registry.register({ id: 'work', ...options }, async (n, { signal }: MessageContext) => {
      if (n === 5) await (reached.open(), hold.opened);
      signal.throwIfAborted();
      done.push(n);
    });
    await until(async () => (await active.admin.getQueueInfo('work'))!.consumerCount === 1);
    await standby.registry.register({ id: 'work', ...options }, done.push);
    await standby.template.convertAndSendAll('', 'work', numbers(20));
    await reached.opened;
    expect(standby.registry.get('work')!.state).toBe('standing-by');
    expect((await standby.health.report()).status).toBe('up');
    return { done, hold, proxy, active, standby };
  }

  it('after a graceful stop', async () => {
    const { done, hold, active, standby } = await twoInstances();

    const closed = active.app.close();
    // A round trip, in which a standby that had been let in would have started.
    await standby.template.convertAndSend('', 'work', 20);
    hold.open();
    await closed;

    expect(await done.take(21)).toEqual(numbers(21));
    expect(standby.registry.get('work')!.state).toBe('consuming');
  });

  it('after a kill', async () => {
    const { done, hold, proxy } = await twoInstances();

    proxy.refuse();
    proxy.cut();

    await done.first((n) => n === 19);
    hold.open();
    expect([...new Set(done.items)]).toEqual(numbers(20));
  });
});

it('does not start a redelivery beside the call that lost its channel', async () => {
  const steps = new Inbox();
  const hold = gate();
  const proxy = await proxyFor(h);
  const { template, registry } = await h.boot([], { urls: proxy.url });
  await registry.register({ id: 'work', queues: single }, async (_, { redelivered }: MessageContext) => {
    steps.push(redelivered ? 'again' : 'start');
    if (!redelivered) await hold.opened.then(() => steps.push('end'));
  });
  await template.convertAndSend('', 'work', 1);
  await steps.first();

  proxy.cut();
  await until(() => registry.get('work')!.state === 'recovering');
  await template.convertAndSend('', 'work.dlq', 'the connection is back');
  await h.depth('work');
  hold.open();

  expect(await steps.take(3)).toEqual(['start', 'end', 'again']);
});

it('runs keys in parallel and each in order, and a failing key holds up only itself', async () => {
  const done = new Inbox();
  let healed = false;
  const { template, registry } = await h.boot();
  const retry = RetryInterceptorBuilder.stateless().maxAttempts(Infinity).backOffOptions(20, 1, 20).build();
  const options = { id: 'work', queues: single, ordered: byAccount, concurrency: 1, prefetch: 50, retry };
  await registry.register(options, async (it: any) => {
    await new Promise(setImmediate);
    if (it.account === 0 && !healed) throw new Error('frozen');
    done.push(it);
  });
  const payloads = numbers(60).map((n) => ({ account: n % 3, n }));

  await template.convertAndSendAll('', 'work', payloads);
  await done.take(40);
  healed = true;
  await done.take(60);

  for (const account of [0, 1, 2]) {
    const own = (it: any) => it.account === account;
    expect(done.items.filter(own)).toEqual(payloads.filter(own));
  }
});

it('runs different keys at the same time', async () => {
  const started = new Inbox();
  const { template, registry } = await h.boot();
  await registry.register(
    { id: 'work', queues: single, ordered: byAccount },
    (it) => (started.push(it), started.take(10)),
  );

  await template.convertAndSendAll(
    '',
    'work',
    numbers(10).map((account) => ({ account })),
  );

  expect(await started.take(10)).toHaveLength(10);
});

it.each([[{}], [null], [{ account: {} }], [{ account: 1.5 }]])(
  'parks %j, which has no usable key',
  async (payload) => {
    const { template, registry } = await h.boot();
    await registry.register({ id: 'work', queues: single, ordered: byAccount }, () => {});

    await template.convertAndSend('', 'work', payload);

    expect((await h.take('work.dlq')).properties.headers!['x-exception-message']).toContain(
      'key function of "ordered"',
    );
  },
);

it('refuses a second instance on an exclusive queue', async () => {
  const mine = QueueBuilder.nonDurable('mine').exclusive().build();
  await h.boot([mine]);

  await expect(h.boot([mine])).rejects.toThrow('is exclusive to another connection');
});
