import { expect, it } from '@jest/globals';
import { Queue } from 'nestjs-warren';
import { bodiesOf, watchParked } from './support/consumer-process.js';
import { useHarness } from './support/harness.js';
import { Inbox } from './support/inbox.js';
import { numbers } from './support/values.js';

const h = useHarness();

/** A message in another client's queue. `lose` closes channels while their handler has it. */
async function foreignQueue(args: object, queues: Queue | string, ordered: boolean) {
  const single = ordered && { 'x-single-active-consumer': true };
  await (await h.raw()).assertQueue('work', { arguments: { 'x-queue-type': 'quorum', ...single, ...args } });
  const { template, registry } = await h.boot([], { shutdownTimeout: 1 });
  await template.convertAndSend('', 'work', 'good');
  const [calls, parked] = [new Inbox(), await watchParked(h, 'work')];
  return {
    calls,
    parked,
    lose: async (count: number) => {
      for (const _ of numbers(count)) {
        const before = calls.items.length;
        await registry.register(
          { id: 'work', queues, ordered },
          (it) => (calls.push(it), new Promise(() => {})),
        );
        await calls.take(before + 1);
        await registry.unregister('work');
      }
    },
  };
}

it.each([
  ['declared', new Queue('work')],
  ['used by name', 'work'],
])("keeps a message through 25 lost channels on another client's queue that is %s", async (_, queues) => {
  const { lose, calls, parked } = await foreignQueue({}, queues, false);

  await lose(26);

  expect(calls.items).toEqual(numbers(26).map(() => 'good'));
  expect(parked.items).toEqual([]);
});

it.each([
  ['declared', new Queue('work', { singleActiveConsumer: true })],
  ['used by name', 'work'],
])(
  'parks a spare copy on each of the last two deliveries, if the listener is ordered and the queue is %s',
  async (_, queues) => {
    const { lose, parked } = await foreignQueue({}, queues, true);

    await lose(19);
    expect(parked.items).toEqual([]);
    await lose(2);

    await parked.take(2);
    expect(bodiesOf(parked)).toEqual(['good', 'good']);
  },
);

it('keeps the message in its place if an ordered queue turns out to have a higher limit', async () => {
  const { lose, calls } = await foreignQueue({ 'x-delivery-limit': 1000 }, 'work', true);

  await lose(26);

  expect(calls.items).toHaveLength(26);
});
