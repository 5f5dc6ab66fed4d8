import { expect, it } from '@jest/globals';
import { Queue, type RabbitError } from 'nestjs-warren';
import { useHarness } from './support/harness.js';
import { gate } from './support/inbox.js';
import { scripted } from './support/scripted-driver.js';
import { codeOf, numbers } from './support/values.js';

const h = useHarness();
const work = new Queue('work');

it.each(['ABORTED', 'CLOSED'])('ends a list that waits for its next payload with %s', async (code) => {
  const { template, app } = await h.boot([work]);
  const [waiting, more, released] = [gate(), gate(), gate()];
  async function* cursor() {
    try {
      yield* [1, 2, 3];
      waiting.open();
      await more.opened;
      yield* [4, 5];
    } finally {
      released.open();
    }
  }
  const told: boolean[] = [];
  template.setConfirmCallback((_, ack) => told.push(ack));
  const stop = new AbortController();
  const sent = template.convertAndSendAll('', 'work', cursor(), { pack: 2, signal: stop.signal });
  const error = sent.catch((it: RabbitError) => it);
  await waiting.opened;
  await h.take('work');
  await template.convertAndSend('', 'work', 'confirmed after the first pack');

  await (code === 'ABORTED' ? stop.abort() : app.close());

  expect(await error).toMatchObject({
    code,
    results: [{ status: 'fulfilled' }, { status: 'fulfilled' }, { reason: { code, outcome: 'not-sent' } }],
  });
  more.open();
  await released.opened;
  expect(told).toEqual([true, true, false]);
});

it('stores the first send with a delay, although the app closes at once', async () => {
  const { template, app } = await h.boot([work]);
  const code = codeOf(template.convertAndSend('', 'work', 1, { delay: 60_000 }));

  await app.close();

  expect(await code).toBe('ok');
});

it('repeats no other send when equal messages come back', async () => {
  const { template } = await h.boot([work]);
  await template.convertAndSend('', 'work', 'first');
  const twin = (n: number) =>
    template.convertAndSend('', 'nowhere', 'same', { messageId: 'same', headers: { trace: `${n % 2}` } });

  const codes = await Promise.all(
    numbers(100).map((n) => codeOf(n < 4 ? twin(n) : template.convertAndSend('', 'work', n))),
  );

  expect(codes).toEqual(numbers(100).map((n) => (n < 4 ? 'UNROUTABLE' : 'ok')));
  expect(await h.depth('work')).toBe(97);
});

it('rejects an unroutable send whose id joins text and the raw bytes of a received id', async () => {
  const { template } = await h.boot();

  expect(await codeOf(template.convertAndSend('', 'nowhere', 1, { messageId: 'é:\udcff' }))).toBe(
    'UNROUTABLE',
  );
});

it('sends to a new exchange while requests wait for replies on every channel', async () => {
  const { template, driver } = await scripted();
  const replies = numbers(70).map((n) => codeOf(template.convertSendAndReceive(`x${n}`, 'key', n)));
  await driver.serve('read', 'confirm');

  const sent = template.convertAndSend('new', 'key', 1);
  await driver.serve('read', 'confirm');

  expect([driver.stored.length, driver.channels.size]).toEqual([71, 64]);
  await Promise.all([sent, driver.serve()]);
  expect(new Set(await Promise.all(replies))).toEqual(new Set(['ok']));
});
