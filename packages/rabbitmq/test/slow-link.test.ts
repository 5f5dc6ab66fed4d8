import { expect, it } from '@jest/globals';
import { Queue } from 'nestjs-warren';
import { until } from '#servers';
import { proxyFor } from './support/faults.js';
import { useHarness } from './support/harness.js';
import { numbers } from './support/values.js';

const h = useHarness();
const work = new Queue('work', { type: 'classic' });

async function behindSlowLink(bytesPerSecond: number, timeout: number) {
  const proxy = await proxyFor(h);
  const app = await h.boot([work], { urls: proxy.url, template: { timeout } });
  proxy.throttle(bytesPerSecond);
  return app;
}

it('times out none of a burst that takes longer than the timeout to cross', async () => {
  const { template } = await behindSlowLink(1_500_000, 2000);

  await Promise.all(numbers(50).map(() => template.convertAndSend('', 'work', Buffer.alloc(100_000))));

  expect(await h.depth('work')).toBe(50);
});

it('does not time out one message that takes longer than the timeout to cross', async () => {
  const { template } = await behindSlowLink(3_000_000, 4000);

  await template.convertAndSend('', 'work', Buffer.alloc(16_000_000));

  expect(await h.depth('work')).toBe(1);
});

it('parks each of many large messages once', async () => {
  const { app, registry } = await behindSlowLink(1_500_000, 2000);
  for (const _ of numbers(12)) await h.publish('', 'work', Buffer.alloc(400_000));

  await registry.register({ id: 'work', queues: work, retry: false }, () => {
    throw new Error('no');
  });

  await until(async () => (await h.depth('work.dlq')) >= 12);
  await app.close();
  expect([await h.depth('work'), await h.depth('work.dlq')]).toEqual([0, 12]);
});
