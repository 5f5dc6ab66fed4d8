import { expect, it } from '@jest/globals';
import { Queue, type MessageContext } from 'nestjs-warren';
import { until } from '#servers';
import { Broker } from '../src/broker/broker.js';
import { useOwnBroker } from './support/faults.js';
import { quickRetry } from './support/harness.js';
import { Inbox } from './support/inbox.js';
import { codeOf, numbers } from './support/values.js';

const h = useOwnBroker({
  config: { max_message_size: '100000' },
  advancedConfig: '[{rabbit, [{channel_tick_interval, 200}]}].',
});

it('drains during a memory alarm, retries included, and says blocked', async () => {
  const done = new Inbox();
  const node = h.broker.nodes[0]!;
  const { template, registry, health } = await h.boot([new Queue('alarm')]);
  await template.convertAndSendAll('', 'alarm', numbers(300));
  await node.setMemoryAlarm(true);
  h.defer(() => node.setMemoryAlarm(false));

  const sent = template.convertAndSend('', 'alarm', 'during');
  await until(async () => (await health.report()).connections.some(({ state }) => state === 'blocked'));
  await registry.register(
    { id: 'alarm', queues: 'alarm', retry: quickRetry().build() },
    (n: number, { attempt }: MessageContext) => {
      if (n % 2 === 0 && attempt === 1) throw new Error('once');
      done.push(n);
    },
  );

  await done.take(300);
  expect(await health.report()).toMatchObject({
    status: 'down',
    problems: [expect.stringMatching(/blocked: low on memory/)],
  });
  await node.setMemoryAlarm(false);
  await sent;
  await until(async () => (await health.report()).status === 'up');
});

it('closes by its deadline while the broker blocks', async () => {
  const node = h.broker.nodes[0]!;
  const { app, template, health } = await h.boot([new Queue('blocked')], { shutdownTimeout: 100 });
  await node.setMemoryAlarm(true);
  h.defer(() => node.setMemoryAlarm(false));
  const first = template.convertAndSend('', 'blocked', 1).catch((error) => error);
  await until(async () => (await health.report()).status === 'down');
  const second = template.convertAndSend('', 'blocked', 2).catch((error) => error);

  await app.close();

  expect([await first, await second]).toMatchObject([
    { code: 'CLOSED', outcome: 'unknown' },
    { code: 'CLOSED', outcome: 'not-sent' },
  ]);
});

it("fails only the sends that are over the broker's own, lower size limit", async () => {
  const { template } = await h.boot([new Queue('sizes')]);

  const results = await Promise.all(
    numbers(60).map((n) =>
      template.convertAndSend('', 'sizes', Buffer.alloc(n % 20 === 10 ? 100_001 : 10)).then(
        () => 'ok',
        ({ code, message }) => `${code} ${/larger than (configured )?max size/.test(message)}`,
      ),
    ),
  );

  expect(results).toEqual(numbers(60).map((n) => (n % 20 === 10 ? 'INVALID_MESSAGE true' : 'ok')));
});

it('recovers from a consumer timeout', async () => {
  const calls = new Inbox<MessageContext>();
  const node = h.broker.nodes[0]!;
  await node.ctl('eval', 'application:set_env(rabbit, consumer_timeout, 500).');
  h.defer(() => node.ctl('eval', 'application:set_env(rabbit, consumer_timeout, 1800000).'));
  const { template, registry } = await h.boot();
  await registry.register({ id: 'slow', queues: new Queue('slow') }, (_, context: MessageContext) => {
    calls.push(context);
    return context.redelivered || new Promise(() => {});
  });

  await template.convertAndSend('', 'slow', 1);

  const [first, second] = await calls.take(2);
  expect([first!.signal.aborted, second!.redelivered]).toEqual([true, true]);
});

it('misses and rejects none of 3,000 awaited sends when the broker is killed among them', async () => {
  const received = new Set();
  const node = h.broker.nodes[0]!;
  const { template, registry } = await h.boot([new Queue('killed')]);

  // RabbitMQ 3.13 saves a new quorum queue's registration up to a second late, and cannot recover it without that.
  await node.ctl('eval', '[dets:sync(Table) || Table <- dets:all()].');

  const codes = new Set();
  let restarted;
  for (const n of numbers(3000)) {
    if (n === 1500) restarted = node.kill().then(() => node.start());
    codes.add(await codeOf(template.convertAndSend('', 'killed', n)));
  }
  await restarted;

  expect(codes).toEqual(new Set(['ok']));
  await registry.register({ id: 'killed', queues: 'killed' }, (n) => void received.add(n));
  await until(() => received.size === 3000);
}, 180_000);

// Last, because it leaves those queues broken.
it('works around helper queues that have no leader, or that never confirm', async () => {
  const [done, delayed] = [new Inbox<number>(), new Inbox<number>()];
  const { app, template, registry, health } = await h.boot([], { delayGroup: 'g' });
  const { publishing, consuming, listenerPublisher, renewal } = app.get(Broker, { strict: false });
  await registry.register({ id: 'later', queues: new Queue('later') }, delayed.push);
  await registry.register(
    {
      id: 'work',
      queues: new Queue('work'),
      retry: quickRetry().build(),
      concurrency: 2,
      circuitBreaker: false,
    },
    (n: number, { attempt }: MessageContext) => {
      if (attempt === 1) throw new Error('once');
      done.push(n);
    },
  );
  await template.convertAndSend('', 'work', -1);
  await template.convertAndSend('', 'later', 0, { delay: 300 });
  await Promise.all([done.take(1), delayed.take(1)]);
  const node = h.broker.nodes[0]!;
  await node.ctl('eval', `ra:stop_server(quorum_queues, {'%2F_warren.delay.@g.256', node()}).`);

  // The first fetch from that queue closes the connection.
  await renewal.renewAll();
  await until(async () => (await health.report()).status === 'up');
  const { lost } = consuming;
  await renewal.renewAll();
  expect(lost.aborted).toBe(false);

  await node.ctl('eval', `sys:suspend('%2F_work.retry.10').`);
  await template.convertAndSendAll('', 'work', numbers(50));
  await until(() => listenerPublisher.backlog.size === 2);
  // In place of the watchdog, which waits 10 s.
  publishing.restart('no confirm');
  await until(() => new Set(done.items).size === 51);

  await expect(template.convertAndSend('', 'later', 1, { delay: 300, timeout: 300 })).rejects.toThrow();
  await template.convertAndSend('', 'later', 2, { delay: 300 });
  await until(() => delayed.items.includes(2));
});
