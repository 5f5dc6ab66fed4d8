import { expect, it } from '@jest/globals';
import { Queue, type MessageContext } from 'nestjs-warren';
import { RabbitTestKit } from 'nestjs-warren/testing';
import { useKitApps } from './support/boot.js';
import { fail, numbers } from './support/listen.js';

const boot = useKitApps();
const limited = new Queue('work', { maxLength: 1 });

it.each([1, 3, 128])(
  'runs a whole backlog in advance(0) with a prefetch of %i, and skips no retry',
  async (prefetch) => {
    const kit = new RabbitTestKit();
    const { template, registry } = await boot(kit, [new Queue('work')]);
    const calls: number[] = [];
    const start = kit.clock.now();
    await template.convertAndSendAll('', 'work', numbers(300));
    await registry.register(
      { id: 'work', queues: 'work', prefetch },
      async (n: number) => calls.push(n) && n % 50 === 0 && fail(),
    );
    await kit.advance(0);
    expect([calls, kit.messages('work'), kit.clock.now()]).toEqual([numbers(300), [], start]);

    await kit.advance(999);
    expect(calls).toHaveLength(300);
    await kit.advance(1);
    expect(calls).toHaveLength(306);
  },
);

it.each([false, true])(
  'tells a dead letter that is sent on from one that is parked (deliverTwice: %s)',
  async (deliverTwice) => {
    const kit = new RabbitTestKit({ deliverTwice });
    const { template, registry } = await boot(kit, [new Queue('work'), new Queue('review')]);
    await registry.register({ id: 'work', queues: 'work', retry: false }, fail);
    await registry.register(
      { id: 'dlq', queues: 'work.dlq' },
      (it, { properties, redelivered }: MessageContext) =>
        redelivered
          ? undefined
          : template.send('', 'review', { body: Buffer.from(it as string), properties }),
    );
    await kit.deliver('', 'work', 'bad');

    const times = deliverTwice ? 2 : 1;
    expect(kit.parked()).toMatchObject(Array(times).fill({ payload: 'bad', queue: 'work.dlq' }));
    expect(kit.sent()).toMatchObject(Array(times).fill({ payload: 'bad', routingKey: 'review' }));
  },
);

it.each([false, true])(
  'keeps the retries of a queue with a length limit to itself (deliverTwice: %s)',
  async (deliverTwice) => {
    const kit = new RabbitTestKit({ deliverTwice });
    const { registry } = await boot(kit, [limited]);
    const attempts: number[] = [];
    await registry.register(
      { id: 'work', queues: 'work' },
      (_, { attempt }: MessageContext) => attempts.push(attempt) && fail(),
    );
    await kit.deliver('', 'work', 'bad');

    const times = deliverTwice ? 2 : 1;
    expect(attempts).toEqual([1, 2, 3].flatMap((it) => Array(times).fill(it)));
    expect(kit.parked()).toMatchObject(Array(times).fill({ attempts: 3, exchange: '', routingKey: 'work' }));
    expect(kit.sent()).toEqual([]);
  },
);

it("waits on the kit's clock for room for a retry that is due", async () => {
  const kit = new RabbitTestKit();
  const { template, registry } = await boot(kit, [limited]);
  const calls: string[] = [];
  const options = { id: 'work', queues: 'work', prefetch: 1, rateLimit: { max: 1, duration: 5000 } };
  await registry.register(options, (it: string) => calls.push(it) === 1 && fail());
  for (const it of ['retried', 'held', 'filler']) {
    await template.convertAndSend('', 'work', it);
    await kit.advance(0);
  }
  await kit.advance(15_000);

  expect(calls).toEqual(['retried', 'held', 'filler', 'retried']);
  expect(kit.sent()).toHaveLength(3);
});
