import { isRabbitError, RabbitError, type QueueInfo, type RabbitAdmin } from 'nestjs-warren';
import { ManagementApi } from '../../../management/src/management-api.js';
import { existingQueue } from '../existing-queue.js';
import { settingsOf, type QueueDefinition } from '../reading/definition.js';
import { readDeadLetterRoutes } from './dead-letter-routes.js';

/** A queue, and where its failures wait. */
export interface QueueSummary {
  name: string;
  /** Messages that wait; those that a consumer holds are not counted. */
  messages: number;
  consumers: number;
  /** `<name>.dlq` and, with the `management` option, the queues behind its dead-letter exchange. */
  deadLetterQueues: string[];
  /** The messages in those, whichever queue they failed in. */
  parked: number;
}

interface ListedQueue extends QueueDefinition {
  name: string;
  exclusive?: boolean;
  messages_ready?: number;
  consumers?: number;
}

/** Our queues for retries and delays dead-letter in order to deliver, not to park. */
const WAITING_QUEUE = /\.retry\.\d+$|^warren\.delay\./;

export async function summarizeQueues(admin: RabbitAdmin, names: string[]): Promise<QueueSummary[]> {
  if (admin.management) {
    const api = new ManagementApi(admin.management, { subject: 'Listing the queues', tag: 'management' });
    return summarizeListed(admin, api, names);
  }
  if (names.length === 0) {
    throw new RabbitError(
      'INVALID_OPTIONS',
      'Only the management API can list queues. Set the "management" option to its URL, or name the queues.',
    );
  }
  return Promise.all(
    names.map(async (name) => {
      const info = await existingQueue(admin, name);
      const parking = await admin.getQueueInfo(`${name}.dlq`).catch((error: unknown) => {
        // The name is too long to be that of a queue.
        if (!isRabbitError(error, 'INVALID_OPTIONS')) throw error;
      });
      return summary(info, parking ? [parking] : []);
    }),
  );
}

async function summarizeListed(
  admin: RabbitAdmin,
  api: ManagementApi,
  names: string[],
): Promise<QueueSummary[]> {
  const [queues, routes] = await Promise.all([api.list<ListedQueue>('queues'), readDeadLetterRoutes(api)]);
  const listed = new Map(queues.map((it) => [it.name, it]));
  const counted = new Map<string, Promise<QueueInfo>>();
  const count = (name: string): Promise<QueueInfo> => {
    const queue = listed.get(name);
    const info = counted.get(name) ?? (queue ? currentInfo(admin, queue) : existingQueue(admin, name));
    counted.set(name, info);
    return info;
  };
  return Promise.all(
    (names.length > 0 ? names : [...listed.keys()].sort()).map(async (name) => {
      const queue = listed.get(name);
      const targets = new Set([`${name}.dlq`, ...(queue && !WAITING_QUEUE.test(name) ? routes(queue) : [])]);
      const parking = [...targets].filter((it) => it !== name && listed.has(it));
      return summary(await count(name), await Promise.all(parking.map(count)));
    }),
  );
}

/** The API's figures are seconds old, so AMQP is asked wherever it will answer. */
async function currentInfo(admin: RabbitAdmin, queue: ListedQueue): Promise<QueueInfo> {
  const { name, messages_ready: messageCount = 0, consumers: consumerCount = 0 } = queue;
  // Asking counts as use, and would keep a queue from expiring.
  const askable = !queue.exclusive && settingsOf(queue, 'expires').length === 0;
  const current = askable ? await admin.getQueueInfo(name).catch(() => undefined) : undefined;
  return current ?? { name, messageCount, consumerCount };
}

function summary({ name, messageCount, consumerCount }: QueueInfo, parking: QueueInfo[]): QueueSummary {
  return {
    name,
    messages: messageCount,
    consumers: consumerCount,
    deadLetterQueues: parking.map((it) => it.name),
    parked: parking.reduce((sum, it) => sum + it.messageCount, 0),
  };
}
