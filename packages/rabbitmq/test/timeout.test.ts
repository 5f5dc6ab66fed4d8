import { once } from 'node:events';
import { expect, it } from '@jest/globals';
import { Queue, type MessageContext } from 'nestjs-warren';
import { quickRetry, useHarness } from './support/harness.js';

const h = useHarness();
const options = { id: 'work', queues: new Queue('work'), timeout: 20, retry: quickRetry().build() };

it('signals a slow call, fails it even if it then returns, and starts no retry beside it', async () => {
  const steps: string[] = [];
  const { template, registry } = await h.boot();
  await registry.register(options, async (_, { signal, attempt }: MessageContext) => {
    steps.push(`start ${attempt}`);
    await once(signal, 'abort');
    // Far longer than the retry's wait.
    await new Promise((resolve) => setTimeout(resolve, 150));
    steps.push(`end ${attempt} ${signal.reason.code}`);
  });

  await template.convertAndSend('', 'work', 1);

  expect((await h.take('work.dlq')).properties.headers!['x-exception-message']).toContain('timeout of 20 ms');
  expect(steps).toEqual([1, 2, 3].flatMap((n) => [`start ${n}`, `end ${n} HANDLER_TIMEOUT`]));
});

it('parks a message whose call never ends, without a retry, and goes on', async () => {
  let calls = 0;
  const { template, registry } = await h.boot();
  await registry.register({ ...options, concurrency: 1 }, (it) =>
    it === 'hang' ? new Promise(() => calls++) : 'next',
  );

  await template.convertAndSend('', 'work', 'hang');

  expect(await template.convertSendAndReceive('', 'work', 1)).toBe('next');
  expect((await h.take('work.dlq')).properties.headers!['x-exception-message']).toContain(
    'was still running',
  );
  expect(calls).toBe(1);
});

it('does not halve a batch beside its call that never ends', async () => {
  let calls = 0;
  const { template, registry } = await h.boot();
  await registry.register(
    { ...options, batch: { size: 2, timeout: 60_000 } },
    () => new Promise(() => calls++),
  );

  await template.convertAndSendAll('', 'work', [1, 2]);

  await Promise.all([h.take('work.dlq'), h.take('work.dlq')]);
  expect(calls).toBe(1);
});
