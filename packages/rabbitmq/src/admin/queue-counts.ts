import { ReplyCode, replyCodeOf, type QueueInfo } from '../connection/driver.js';
import { messageOf, RabbitError } from '../support/errors.js';
import { findDefinition, type QueueDefinition } from './queue-definition.js';
import type { AdminBroker } from './rabbit-admin.js';

/** The broker waits this long for a quorum queue's counts. */
const BROKER_TIMEOUT = 250;
const TRIES = 8;

type Define = (queue: string) => QueueDefinition | undefined | Promise<QueueDefinition | undefined>;

export const looksIdle = (info?: QueueInfo): boolean => info?.messageCount === 0 && info.consumerCount === 0;

/**
 * The counts of each queue, or nothing for one that does not exist. The broker reports no messages and no
 * consumers for a quorum queue that is slow or has no leader, so that answer is confirmed, or this rejects.
 */
export async function countQueues(
  broker: AdminBroker,
  queues: readonly string[],
  define: Define = (queue) => findDefinition(broker, queue),
): Promise<(QueueInfo | undefined)[]> {
  await broker.whenReady();
  const first = await Promise.all(queues.map((queue) => broker.declarer.queueInfo(queue)));
  const idle = queues.filter((_, index) => looksIdle(first[index]));
  const types = await Promise.all(idle.map(async (queue) => (await define(queue))?.type));
  // Only those that are surely quorum queues, since a consumer that leaves deletes an auto-delete queue.
  const quorum = idle.filter((_, index) => types[index] === 'quorum');
  if (quorum.length > 0) await assertLeaders(broker, quorum);
  const unconfirmed = new Set(idle.filter((_, index) => types[index] !== 'classic'));
  return Promise.all(
    first.map(async (it) => (it && unconfirmed.has(it.name) ? countInTime(broker, it.name) : it)),
  );
}

/** Only a queue with a leader accepts a consumer. This one takes no message. */
async function assertLeaders({ consuming }: AdminBroker, queues: string[]): Promise<void> {
  await consuming.touchQueues(queues).catch((cause: unknown) => {
    // A user who may count but not read has no better answer to get.
    if (replyCodeOf(cause) !== ReplyCode.accessRefused) throw notCounted(queues, messageOf(cause), cause);
  });
}

async function countInTime({ declarer }: AdminBroker, queue: string): Promise<QueueInfo> {
  for (let tries = 0; tries < TRIES; tries++) {
    const info = await declarer.call(`Queue "${queue}"`, async (channel) => {
      const start = performance.now();
      const answer = await channel.checkQueue(queue);
      const took = performance.now() - start;
      if (!looksIdle(answer) || took < BROKER_TIMEOUT) return answer;
      // On a slow link every answer takes long.
      const sent = performance.now();
      await channel.roundTrip();
      return took - (performance.now() - sent) < BROKER_TIMEOUT / 2 ? answer : undefined;
    });
    if (info) return info;
  }
  throw notCounted([queue], 'it answers too slowly');
}

function notCounted(queues: string[], reason: string, cause?: unknown): RabbitError {
  const names = queues.slice(0, 10).map((queue) => `"${queue}"`);
  const subject = queues.length > 1 ? `one of the queues ${names.join(', ')}` : `queue ${names[0]}`;
  return new RabbitError(
    'CONNECTION_FAILED',
    `The messages of ${subject} could not be counted: ${reason}. Check that it has a leader, and try again.`,
    { cause },
  );
}
