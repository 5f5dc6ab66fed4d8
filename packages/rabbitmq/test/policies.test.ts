import { expect, it, jest } from '@jest/globals';
import { Queue, RetryInterceptorBuilder } from 'nestjs-warren';
import { until } from '#servers';
import { Declarer } from '../src/admin/declarer.js';
import { Broker } from '../src/broker/broker.js';
import { useHarness } from './support/harness.js';

const h = useHarness();
const setPolicy = (definition: object, pattern = '.*') =>
  h.vhost.management.put(`policies/${h.vhost.name}/all`, { pattern, definition, 'apply-to': 'queues' });
const fail = () => Promise.reject(new Error('no'));

it('renews the helper queues of an earlier run against an expires policy, and delivers nothing to do so', async () => {
  const retry = RetryInterceptorBuilder.stateful().maxAttempts(2).backOffOptions(600_000, 1, 600_000).build();
  const boot = async (management?: string) => {
    const app = await h.boot([], { delayGroup: 'g', management });
    await app.registry.register({ id: 'work', queues: new Queue('work'), retry }, fail);
    return app;
  };
  const first = await boot();
  await first.template.convertAndSend('', 'work', 1);
  await first.template.convertAndSend('', 'work', 1, { delay: 2 ** 20 });
  for (const body of ['a', 'b', 'c']) await h.publish('', 'work.dlq', body);
  await until(() => h.depth('work.retry.600000'));
  await first.app.close();
  const { app, admin, registry } = await boot(process.env.RABBITMQ_MANAGEMENT_URL);
  await until(() => registry.list().length === 2);
  const { renewal } = app.get(Broker, { strict: false });
  await renewal.renewAll();

  await admin.declare(new Queue('unused'));
  await setPolicy({ expires: 3000, 'delivery-limit': 1 });
  // In place of the timer, whose rounds are further apart than this test is long.
  await until(() => renewal.renewAll().then(async () => !(await admin.getQueueInfo('unused'))));

  expect(await h.depth('warren.delay.@g.dlq')).toBe(0);
  const untouched = [];
  for (const queue of ['work.retry.600000', `warren.delay.@g.${2 ** 20}`, ...Array(3).fill('work.dlq')]) {
    const { content, fields, properties } = await h.take(queue);
    untouched.push([content.toString(), fields.redelivered, properties.headers?.['x-delivery-count'] ?? 0]);
  }
  expect(untouched).toEqual(['1', '1', 'a', 'b', 'c'].map((body) => [body, false, 0]));
  expect(h.logs.items.filter((line) => line.includes('not renewed'))).toEqual([]);
});

it('leaves no timer that would keep the process alive when a renewal loses its connection', async () => {
  const { app } = await h.boot([new Queue('work')]);
  const { consuming } = app.get(Broker, { strict: false });
  const setTimer = jest.spyOn(globalThis, 'setTimeout');
  h.defer(() => setTimer.mockRestore());
  function* queues() {
    yield 'work';
    consuming.restart('cut');
    yield 'work';
  }

  await expect(consuming.touchQueues(queues() as any)).rejects.toThrow();
  await app.close();

  const running = () => setTimer.mock.results.filter(({ value }: any) => value.hasRef() && !value._destroyed);
  await new Promise(setImmediate);
  expect(running().length).toBe(0);
});

it('asks only about helper queues that exist, if the management API can list them', async () => {
  const asked = jest.spyOn(Declarer.prototype, 'queueInfo');
  h.defer(() => asked.mockRestore());
  const { app, registry } = await h.boot([], { management: process.env.RABBITMQ_MANAGEMENT_URL });
  await registry.register({ id: 'work', queues: new Queue('work') }, fail);
  await registry.register({ id: 'one', queues: new Queue('one', { singleActiveConsumer: true }) }, fail);
  await (await h.raw()).assertQueue('work.retry.65536');

  await app.get(Broker, { strict: false }).renewal.renewAll();

  expect(asked.mock.calls.flat().sort()).toEqual(['one.dlq', 'work', 'work.dlq', 'work.retry.65536']);
});

it('takes over the renewal of a retry queue when the instance that created it stops', async () => {
  const retry = RetryInterceptorBuilder.stateful().maxAttempts(2).backOffOptions(600_000, 1, 600_000).build();
  const [staying, leaving] = [await h.boot(), await h.boot()];
  await staying.registry.register({ id: 'work', queues: new Queue('work'), retry }, fail);
  await leaving.registry.register({ id: 'work', queues: new Queue('work'), retry }, fail);
  const { renewal, consuming } = staying.app.get(Broker, { strict: false });
  const touched = jest.spyOn(consuming, 'touchQueues');
  await renewal.renewAll();
  await (await h.raw()).assertQueue('work.retry.600000', { arguments: { 'x-queue-type': 'quorum' } });
  await h.publish('', 'work.retry.600000', 'waiting');
  await renewal.renewAll();
  expect(touched).not.toHaveBeenCalled();

  await leaving.app.close();
  await until(async () => (await staying.admin.getQueueInfo('work'))?.consumerCount === 1);
  await renewal.renewAll();

  expect(touched.mock.calls).toEqual([[['work.retry.600000']]]);
});

it('keeps the oldest parked message under a max-length policy, and leaves the newest in its queue', async () => {
  await setPolicy({ 'max-length': 1 }, 'dlq$');
  const { template, registry, health } = await h.boot();
  await registry.register({ id: 'work', queues: new Queue('work'), retry: false, concurrency: 1 }, fail);

  for (const n of [1, 2, 3, 4, 5]) await template.convertAndSend('', 'work', n);
  await until(async () => (await health.report()).problems.join().includes('cannot be parked'));

  expect((await h.take('work.dlq')).content.toString()).toBe('1');
});
