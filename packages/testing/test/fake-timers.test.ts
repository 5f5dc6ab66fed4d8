import { afterEach, expect, it, jest } from '@jest/globals';
import { Queue } from 'nestjs-warren';
import { RabbitTestKit } from 'nestjs-warren/testing';
import { useKitApps } from './support/boot.js';

const boot = useKitApps();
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
