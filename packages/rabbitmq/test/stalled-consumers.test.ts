import { expect, it, jest } from '@jest/globals';
import { Queue, RepublishMessageRecoverer, type MessageContext } from 'nestjs-warren';
import { until } from '#servers';
import { AmqplibChannel } from '../src/connection/amqplib-channel.js';
import { StallDetector } from '../src/listener/subscription/stall-detector.js';
import { quickRetry, useHarness } from './support/harness.js';
import { gate, Inbox } from './support/inbox.js';
import { numbers } from './support/values.js';

const h = useHarness();

it.each([
  ['has been served', 1, 2, [9, 8, 7], 2],
  ['has been served, if the queue was empty in between', 1, 1, [9, 0, 9, 9], 4],
  ['was never served, if nobody takes the messages', 0, 1, [3, 3, 3, 4, 4, 4, 4], 6],
  ['was never served, if the backlog shrinks at times', 0, 1, [5, 6, 7, 8, 7, 8, 9, 9, 9], 0],
  ['was never served, beside other consumers', 0, 2, [3, 3, 3, 3, 3, 3, 3], 0],
])('counts the checks until it renews a consumer that %s', (_, received, consumerCount, depths, checks) => {
  const stalls = new StallDetector();
  const shown = depths.map((messageCount) => stalls.isShownBy(received, { messageCount, consumerCount }));
  expect(shown.indexOf(true) + 1).toBe(checks);
});

it('renews a consumer whose acks the broker has lost, and leaves alone standbys and those for which no message waits', async () => {
  const calls = new Inbox<string>();
  const changes: unknown[] = [];
  const note = (payload: unknown, { queue, redelivered }: MessageContext) =>
    calls.push(`${queue} ${String(payload)}${redelivered ? ' again' : ''}`);
  const single = new Queue('single', { singleActiveConsumer: true });
  const { template, registry, events } = await h.boot([single, new Queue('shared'), new Queue('quiet')]);
  const consume = jest.spyOn(AmqplibChannel.prototype, 'consume');
  h.defer(() => jest.restoreAllMocks());
  const busy = new Queue('busy', { singleActiveConsumer: true });
  const hold = gate();
  await registry.register({ id: 'busy', queues: busy }, () => hold.opened);
  await registry.register({ id: 'behind busy', queues: busy }, note);
  await template.convertAndSendAll('', 'busy', [1, 2]);
  consume.mockClear();
  await registry.register({ id: 'quiet', queues: 'quiet', prefetch: 1 }, note);
  const guest = await h.boot([], { declare: false });
  const retry = quickRetry('stateless').recoverer(new RepublishMessageRecoverer('amq.fanout')).build();
  await guest.registry.register({ id: 'active', queues: 'single', retry, prefetch: 1 }, note);
  await registry.register({ id: 'stalled', queues: 'shared', prefetch: 1, priority: 1 }, note);
  await registry.register({ id: 'standby', queues: 'single' }, note);
  await registry.register({ id: 'other', queues: 'shared' }, note);
  // Renewing the only consumer of an auto-delete queue would delete the queue.
  await (await h.raw()).assertQueue('fleeting', { autoDelete: true });
  await guest.registry.register({ id: 'fleeting', queues: 'fleeting', retry }, note);
  await guest.template.convertAndSendAll('', 'fleeting', numbers(130));
  // The broker's fault cannot be caused at will, so these two channels lose their acks on our side.
  for (const channel of consume.mock.contexts.slice(1, 3)) (channel as AmqplibChannel).ack = () => {};
  events.on('listener', ({ state }) => state === 'recovering' && changes.push(state));

  for (const queue of ['quiet', 'single', 'shared']) await template.convertAndSendAll('', queue, [1, 2]);

  await calls.first((it) => it === 'single 2');
  hold.open();
  await until(() => consume.mock.calls.length > 6);
  expect(calls.items.filter((it) => it.startsWith('single'))).toEqual([
    'single 1',
    'single 1 again',
    'single 2',
  ]);
  expect(consume.mock.calls.slice(6).map(([queue]) => queue)).toEqual(['single']);
  expect(await h.depth('fleeting')).toBe(0);
  expect(changes).toEqual([]);
}, 90_000);
