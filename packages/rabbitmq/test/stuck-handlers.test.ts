import timers from 'node:timers/promises';
import { expect, it, jest } from '@jest/globals';

// Long sleeps pass 500 times faster, so the supervisor's checks are 20 ms apart.
jest.unstable_mockModule('node:timers/promises', () => ({
  ...timers,
  setTimeout: (ms: number, ...rest: []) => timers.setTimeout(ms >= 500 ? ms / 500 : ms, ...rest),
}));
const { Queue } = await import('nestjs-warren');
const { until } = await import('#servers');
const { bodiesOf, watchParked } = await import('./support/consumer-process.js');
const { useOwnBroker } = await import('./support/faults.js');
const { useHarness } = await import('./support/harness.js');
const { gate, Inbox } = await import('./support/inbox.js');
const { numbers } = await import('./support/values.js');

const h = useHarness();
const impatient = useOwnBroker({
  advancedConfig: '[{rabbit, [{consumer_timeout, 400}, {channel_tick_interval, 50}]}].',
});

it("parks each message whose every call outlasts the broker's consumer timeout", async () => {
  const queues = new Queue('slow');
  const { template, registry } = await impatient.boot([queues], { shutdownTimeout: 10 });
  const [calls, parked] = [new Inbox(), await watchParked(impatient, 'slow')];
  await template.convertAndSendAll('', 'slow', ['a', 'good', 'b']);

  await registry.register({ id: 'slow', queues }, (payload) => {
    calls.push(payload);
    return payload === 'good' ? undefined : new Promise(() => {});
  });

  await until(() => parked.items.length === 2, { timeout: 30_000 });
  expect(bodiesOf(parked)).toEqual(['a', 'b']);
  expect(parked.items[0]!.properties.headers!['x-exception-message']).toContain('consumer timeout');
  expect(calls.items.filter((it) => it === 'a')).toHaveLength(6);
  await until(async () => (await impatient.depth('slow.crashes')) === 0);
});

it('says in the log and in health that all its slots are stuck, until a handler ends', async () => {
  const queues = new Queue('stuck');
  const { template, registry, health } = await h.boot([queues]);
  const pool = gate();
  await registry.register({ id: 'stuck', queues, concurrency: 2 }, () => pool.opened);

  await template.convertAndSendAll('', 'stuck', numbers(3));

  await h.logs.first((it) => /stuck.*no handler has ended for 60 s/.test(it));
  expect(await health.report()).toMatchObject({ status: 'degraded', listeners: [{ state: 'blocked' }] });
  pool.open();
  await until(async () => (await health.report()).status === 'up');
});

it('takes neither a long job beside free slots nor a full listener that moves for stuck', async () => {
  const { template, registry, events } = await h.boot([new Queue('roomy'), new Queue('busy')]);
  const [job, handled, states] = [gate(), new Inbox(), new Inbox()];
  await registry.register({ id: 'roomy', queues: 'roomy' }, () => job.opened);
  await registry.register({ id: 'busy', queues: 'busy', concurrency: 1 }, (n) =>
    timers.setTimeout(10, n).then(handled.push),
  );
  events.on('listener', states.push);

  await template.convertAndSend('', 'roomy', 'long');
  await template.convertAndSendAll('', 'busy', numbers(40));
  await handled.take(40);

  expect(states.items).toEqual([]);
  job.open();
});
