import { expect, it } from '@jest/globals';
import { Queue, type ManualAckContext } from 'nestjs-warren';
import { proxyFor } from './support/faults.js';
import { quickRetry, useHarness } from './support/harness.js';
import { Inbox } from './support/inbox.js';
import { numbers } from './support/values.js';

const h = useHarness();
const options = {
  id: 'work',
  queues: new Queue('work'),
  ackMode: 'manual',
  retry: quickRetry().build(),
} as const;

it('holds a delivery, but no slot, until it is settled, and only the first call counts', async () => {
  const contexts = new Inbox<ManualAckContext>();
  const { app, template, registry } = await h.boot([], { shutdownTimeout: 50 });
  await registry.register({ ...options, concurrency: 1, prefetch: 5 }, (_, it: ManualAckContext) =>
    contexts.push(it),
  );
  await template.convertAndSendAll('', 'work', numbers(3));

  const [first, , third] = await contexts.take(3);
  for (const context of [third!, first!]) {
    context.ack();
    context.ack();
    context.nack();
  }
  await app.close();

  expect((await h.take('work')).content.toString()).toBe('1');
  expect([await h.depth('work'), await h.depth('work.dlq')]).toEqual([0, 0]);
});

it.each([
  ['nack', '1', ({ nack }: ManualAckContext) => nack(new Error('later')), 3, 'later'],
  ['reject', '1', ({ reject }: ManualAckContext) => reject(), 1, 'The handler called reject().'],
  ['a throw before settling', '1', () => Promise.reject(new Error('thrown')), 3, 'thrown'],
  ['a body that never reaches the handler', '{', () => {}, 1, expect.stringContaining('not valid JSON')],
])('parks after %s', async (_, body, handle, attempts, error) => {
  const { registry } = await h.boot();
  await registry.register(options, (_payload, context: ManualAckContext) => handle(context));

  await h.publish('', 'work', body);

  expect((await h.take('work.dlq')).properties.headers).toMatchObject({
    'retry-count': attempts,
    'x-exception-message': error,
  });
});

it('ignores an ack that comes after its channel was lost', async () => {
  const contexts = new Inbox<ManualAckContext>();
  const proxy = await proxyFor(h);
  const { app, template, registry } = await h.boot([], { urls: proxy.url, shutdownTimeout: 50 });
  await registry.register(options, (_, it: ManualAckContext) => contexts.push(it));
  await template.convertAndSend('', 'work', 1);
  await contexts.take(1);

  proxy.cut();
  const [late] = await contexts.take(2);
  late!.ack();
  await app.close();

  expect((await h.take('work')).content.toString()).toBe('1');
});

it('answers a request with what the handler returns after its ack', async () => {
  const { template, registry } = await h.boot();
  await registry.register(options, async (n: number, { ack }: ManualAckContext) => (ack(), n + 1));

  expect(await template.convertSendAndReceive('', 'work', 1)).toBe(2);
});
