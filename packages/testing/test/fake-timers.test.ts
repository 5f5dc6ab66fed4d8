import { setImmediate as nextTurn } from 'node:timers/promises';
import { afterEach, expect, it, jest } from '@jest/globals';
import { Queue, type Outbox } from 'nestjs-warren';
import { RabbitTestKit } from 'nestjs-warren/testing';
import { useKitApps } from './support/boot.js';

const boot = useKitApps();
const never = () => new Promise<void>(() => {});
const stuckOutbox: Outbox = { start: async () => {}, add: never, stop: never, close: never };
afterEach(() => void jest.useRealTimers());

it("retries and parks under jest's fake timers", async () => {
  jest.useFakeTimers();
  const kit = new RabbitTestKit();
  const { registry } = await boot(kit);
  await registry.register({ id: 'l', queues: new Queue('work') }, () =>
    Promise.reject(new Error('declined')),
  );
  await kit.deliver('', 'work', 1);
  expect(kit.parked()).toMatchObject([{ attempts: 3 }]);
});

it("writes a streamed list to the outbox under jest's fake timers", async () => {
  jest.useFakeTimers();
  const kit = new RabbitTestKit();
  const { template } = await boot(kit, [new Queue('out')], { outbox: stuckOutbox });
  async function* stream() {
    for (const n of [1, 2]) yield await kit.advance(0).then(() => n);
  }
  await template.convertAndSendAll('', 'out', stream(), { transaction: {} });
  await kit.idle();
  expect(kit.messages('out')).toMatchObject([{ payload: 1 }, { payload: 2 }]);
});

it('shuts down by one deadline, with a stuck handler, a stuck outbox and a slow hook', async () => {
  jest.useFakeTimers();
  const kit = new RabbitTestKit({ keepOutbox: true });
  const slowHook = { onModuleDestroy: () => new Promise((resolve) => setTimeout(resolve, 4000)) };
  const { app, registry, template } = await boot(kit, [slowHook], { outbox: stuckOutbox });
  const handler = jest.fn(never);
  await registry.register({ id: 'l', queues: new Queue('work') }, handler);
  await template.convertAndSend('', 'work', 1);
  while (handler.mock.calls.length === 0) await nextTurn();

  const start = Date.now();
  let took = 0;
  void app.close().then(() => (took = Date.now() - start));
  while (!took) await nextTurn().then(() => jest.advanceTimersByTime(10));
  slowHook.onModuleDestroy = async () => {};

  expect(took).toBeGreaterThanOrEqual(27_000);
  expect(took).toBeLessThanOrEqual(29_000);
});
