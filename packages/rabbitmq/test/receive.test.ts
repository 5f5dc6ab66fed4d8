import { expect, it } from '@jest/globals';
import { Queue } from 'nestjs-warren';
import { until } from '#servers';
import { useHarness } from './support/harness.js';

const h = useHarness();
const work = new Queue('work');

it('takes one message at a time, acks it, and says when there is none', async () => {
  const seen: unknown[] = [];
  const { app, template } = await h.boot([work]);
  await template.convertAndSendAll('', 'work', [{ a: 1 }, { a: 2 }]);
  await template.convertAndSendAll('', 'work', [3, 4], { pack: 2 });

  const found = [
    await template.receive('work', ({ body }) => seen.push(body.toString())),
    await template.receiveAndConvert('work', (payload) => seen.push(payload)),
    await template.receiveAndConvert('work', (payload) => seen.push(payload)),
    await template.receiveAndConvert('work', (payload) => seen.push(payload)),
  ];
  await app.close();

  expect([found, seen]).toEqual([
    [true, true, true, false],
    ['{"a":1}', { a: 2 }, 3, 4],
  ]);
  expect(await h.depth('work')).toBe(0);
});

it("puts the message back and rejects with the handler's error", async () => {
  const { template } = await h.boot([work]);
  await template.convertAndSend('', 'work', 1);

  await expect(template.receive('work', () => Promise.reject(new Error('no')))).rejects.toThrow('no');

  await until(() => template.receive('work', (_, { redelivered }) => expect(redelivered).toBe(true)));
});

it('parks an unreadable message, so that it does not block the queue', async () => {
  const { template } = await h.boot([work]);
  await h.publish('', 'work', '{');

  await expect(template.receiveAndConvert('work', () => {})).rejects.toMatchObject({
    code: 'INVALID_MESSAGE',
  });

  expect((await h.take('work.dlq')).content.toString()).toBe('{');
  expect(await template.receive('work', () => {})).toBe(false);
});

it('names a queue that does not exist', async () => {
  const { template } = await h.boot();

  await expect(template.receive('typo', () => {})).rejects.toThrow("no queue 'typo'");
});
