import { expect, it } from '@jest/globals';
import {
  GUnzipPostProcessor,
  GZipPostProcessor,
  MemoryIdempotencyStore,
  Queue,
  type MessageContext,
} from 'nestjs-warren';
import { quickRetry, useHarness } from './support/harness.js';
import { Inbox } from './support/inbox.js';
import { numbers } from './support/values.js';

const h = useHarness();
const work = new Queue('work');

it('packs n payloads to a message, starting a new one for another content type or at the size limit', async () => {
  const inbox = new Inbox();
  const { template, registry } = await h.boot([work], { template: { maxMessageBytes: 1000 } });
  const payloads = [...numbers(250), 'a'.repeat(600), 'b'.repeat(600)];

  await template.convertAndSendAll('', 'work', payloads, { pack: 100 });
  expect(await h.depth('work')).toBe(5);
  await registry.register({ id: 'work', queues: work }, inbox.push);

  expect(await inbox.take(252)).toEqual(payloads);
});

it('retries, parks and deduplicates members one by one, under their own ids', async () => {
  const calls = new Inbox();
  const { app, template, registry } = await h.boot([], {
    idempotencyStore: new MemoryIdempotencyStore(),
    template: {
      beforeSendPostProcessors: [new GZipPostProcessor()],
      afterReceivePostProcessors: [new GUnzipPostProcessor()],
    },
  });
  const options = { id: 'work', queues: work, idempotent: true, retry: quickRetry().build() };
  await registry.register(options, (it: string, { properties, attempt }: MessageContext) => {
    calls.push(`${it} ${properties.messageId!.replace(/:\w{16}/, '')} ${attempt}`);
    if (it === 'bad') throw new Error('no');
  });

  for (const _ of numbers(2)) {
    await template.convertAndSendAll('', 'work', ['a', 'bad', 'c'], { pack: 3, messageId: 'm' });
    const { properties } = await h.take('work.dlq');
    expect(properties).toMatchObject({
      messageId: expect.stringMatching(/^m:\w{16}:1$/),
      contentEncoding: 'gzip',
    });
    expect(properties.headers).not.toHaveProperty('springBatchFormat');
  }

  await app.close();
  const bad = ['bad m:1 1', 'bad m:1 2', 'bad m:1 3'];
  expect(calls.items).toEqual(['a m:0 1', bad[0], 'c m:2 1', bad[1], bad[2], ...bad]);
});

it.each([
  ['is cut off', Buffer.from([0, 0, 0, 1, 49, 0, 0, 0, 9, 50]), 'cut off in member 1'],
  ['is empty', Buffer.alloc(0), 'cut off in member 0'],
  ['has too many members', Buffer.alloc(4 * 10_001), 'more than 10000 members'],
])('parks whole a pack that %s', async (_, body, cause) => {
  const inbox = new Inbox();
  const { registry } = await h.boot();
  await registry.register({ id: 'work', queues: work }, inbox.push);

  await h.publish('', 'work', body, { headers: { springBatchFormat: 'lengthHeader4' } });

  const { content, properties } = await h.take('work.dlq');
  expect([content, inbox.items]).toEqual([body, []]);
  expect(properties.headers!['x-exception-message']).toContain(cause);
});

it('fails each member of a pack that leads nowhere, and refuses a senseless size', async () => {
  const { template } = await h.boot();
  const unroutable = { status: 'rejected', reason: { code: 'UNROUTABLE' } };

  await expect(template.convertAndSendAll('', 'nowhere', [1, 2], { pack: 2 })).rejects.toMatchObject({
    results: [unroutable, unroutable],
  });
  await expect(template.convertAndSendAll('', 'nowhere', [1], { pack: 0 })).rejects.toThrow(
    'pack must be a whole number',
  );
});
