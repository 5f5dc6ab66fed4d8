import { RabbitError, type QueueInfo } from 'nestjs-warren';
import {
  countQueues,
  HelperName,
  isWaitingQueue,
  ManagementApi,
  parseHelperName,
  settingsOf,
  type Broker,
  type QueueDefinition,
} from '../../../rabbitmq/src/internal.js';
import { assertQueueName, exists, noSuchQueue } from '../existing-queue.js';
import { findPartitions, isMadeAsHelper } from './helper-queues.js';
import { deadLetterTargets, readRoutes } from './routes.js';

/** A queue, and where its failures wait. */
export interface QueueSummary {
  name: string;
  /** Messages that wait in it and in its partitions; those that a consumer holds are not counted. */
  messages: number;
  consumers: number;
  /** `<name>.dlq` and, with the `management` option, the queues behind its dead-letter exchange. */
  deadLetterQueues: string[];
  /** The messages in those, whichever queue they failed in. */
  parked: number;
}

export interface ListedQueue extends QueueDefinition {
  name: string;
  exclusive?: boolean;
  messages_ready?: number;
  consumers?: number;
}

/** A queue and the others that count for it. */
interface QueueGroup {
  name: string;
  partitions: string[];
  deadLetterQueues: string[];
}

export async function summarizeQueues(
  broker: Broker,
  names: string[],
  useApi = true,
): Promise<QueueSummary[]> {
  names.forEach(assertQueueName);
  await broker.whenReady();
  const api = useApi && ManagementApi.of(broker, 'Listing the queues');
  if (api) return summarizeListed(broker, api, names);
  if (names.length === 0) {
    throw new RabbitError(
      'INVALID_OPTIONS',
      'Only the management API can list queues. Set the "management" option to its URL, or name the queues.',
    );
  }
  const groups = await Promise.all(
    names.map(async (name): Promise<QueueGroup> => {
      const parking = HelperName.parking(name);
      const deadLetterQueues = (await exists(broker, parking)) ? [parking] : [];
      return { name, partitions: await findPartitions(broker, name), deadLetterQueues };
    }),
  );
  return summarize(groups, await countQueues(broker, membersOf(groups)));
}

async function summarizeListed(broker: Broker, api: ManagementApi, names: string[]): Promise<QueueSummary[]> {
  const [queues, routes] = await Promise.all([api.list<ListedQueue>('queues'), readRoutes(api)]);
  const listed = new Map(queues.map((it) => [it.name, it]));
  const partitions = queues.filter(
    (it) => parseHelperName(it.name)?.kind === 'partition' && isMadeAsHelper(it.name, it),
  );
  const groups = (names.length > 0 ? names : [...listed.keys()].sort()).map((name): QueueGroup => {
    const queue = listed.get(name);
    // Our queues for retries and delays dead-letter in order to deliver, not to park.
    const targets = queue && !isWaitingQueue(name) ? deadLetterTargets(routes, queue) : [];
    return {
      name,
      partitions: partitions.map((it) => it.name).filter((it) => parseHelperName(it)?.owner === name),
      deadLetterQueues: [...new Set([HelperName.parking(name), ...targets])].filter(
        (it) => it !== name && listed.has(it),
      ),
    };
  });

  // The API's figures are seconds old, so AMQP is asked wherever it will answer. Asking would renew a queue that expires.
  const members = membersOf(groups).flatMap((name) => listed.get(name) ?? []);
  const askable = members
    .filter((it) => !it.exclusive && settingsOf(it, 'expires').length === 0)
    .map((it) => it.name);
  const current = await countQueues(broker, askable, (name) => listed.get(name));
  const reported = members.map((it) => ({
    name: it.name,
    messageCount: it.messages_ready ?? 0,
    consumerCount: it.consumers ?? 0,
  }));
  return summarize(groups, [...reported, ...current]);
}

const membersOf = (groups: QueueGroup[]): string[] => [
  ...new Set(groups.flatMap((it) => [it.name, ...it.partitions, ...it.deadLetterQueues])),
];

/** Of two counts of one queue, the later holds. */
function summarize(groups: QueueGroup[], counts: (QueueInfo | undefined)[]): QueueSummary[] {
  const byName = new Map(counts.map((it) => [it?.name, it]));
  const messagesIn = (names: string[]): number =>
    names.reduce((sum, it) => sum + (byName.get(it)?.messageCount ?? 0), 0);
  return groups.map(({ name, partitions, deadLetterQueues }) => {
    const info = byName.get(name);
    if (!info) throw noSuchQueue(name);
    const messages = messagesIn([name, ...partitions]);
    return {
      name,
      messages,
      consumers: info.consumerCount,
      deadLetterQueues,
      parked: messagesIn(deadLetterQueues),
    };
  });
}
