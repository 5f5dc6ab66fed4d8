import { createHash } from 'node:crypto';
import { Header } from 'nestjs-warren';
import { isHistory, isSpent, type Broker } from '../../rabbitmq/src/internal.js';
import type { DeadLetter } from './dead-letter.js';
import { assertNoStream, assertQueueName, existingQueue } from './existing-queue.js';
import { hasFilter } from './filter.js';
import type { PurgeOptions } from './options.js';
import { withReadLock } from './reading/lock.js';
import { scan, type Visitor } from './reading/scan.js';

/** What a purge did, or would do. */
export interface PurgeResult {
  queue: string;
  purged: number;
}

export async function purge(broker: Broker, queue: string, options: PurgeOptions): Promise<PurgeResult> {
  const { dryRun, limit, signal, confirm } = options;
  assertQueueName(queue);
  if (confirm && !dryRun) return { queue, purged: await purgeAgreed(broker, queue, options, confirm) };
  if (hasFilter(options) || (limit !== undefined && !dryRun)) {
    return { queue, purged: await purgeEach(broker, queue, options) };
  }
  return withReadLock(broker, queue, async () => {
    const found = await existingQueue(broker, queue);
    assertNoStream(found);
    if (dryRun) return { queue, purged: Math.min(found.messageCount, limit ?? Infinity) };
    if (signal?.aborted) return { queue, purged: 0 };
    return { queue, purged: await broker.declarer.call(`Queue "${queue}"`, (it) => it.purgeQueue(queue)) };
  });
}

async function purgeEach(
  broker: Broker,
  queue: string,
  options: PurgeOptions,
  accepts?: Visitor['accepts'],
): Promise<number> {
  let purged = 0;
  await scan(broker, queue, options, {
    accepts,
    remove(entries, removed) {
      purged += entries.length;
      if (!options.dryRun) for (const { message } of entries) removed.push(message);
    },
  });
  return purged;
}

/** A message that arrives while the question stands can pass the others, so a count would not tell them apart. */
async function purgeAgreed(
  broker: Broker,
  queue: string,
  options: PurgeOptions,
  confirm: NonNullable<PurgeOptions['confirm']>,
): Promise<number> {
  const shown = new Map<string, number>();
  const count = await purgeEach(broker, queue, { ...options, dryRun: true }, ({ letter }) => {
    const key = fingerprint(letter);
    shown.set(key, (shown.get(key) ?? 0) + 1);
    return true;
  });
  if (count === 0 || options.signal?.aborted || (await confirm(count)) !== true) return 0;
  return purgeEach(broker, queue, { ...options, limit: count }, ({ letter }) => {
    const key = fingerprint(letter);
    const left = shown.get(key) ?? 0;
    if (left > 0) shown.set(key, left - 1);
    return left > 0;
  });
}

const ADDED_TO_COPIES = new Set<string>([
  Header.originalExchange,
  Header.originalRoutingKey,
  'traceparent',
  'tracestate',
]);

/** The same for a message and for a copy that has taken its place. */
function fingerprint({ body, properties, ...origin }: DeadLetter): string {
  const { messageId, correlationId, timestamp, priority, type, headers = {} } = properties;
  const own = Object.keys(headers)
    .filter(
      (name) => name === Header.parkedAt || !(isHistory(name) || isSpent(name) || ADDED_TO_COPIES.has(name)),
    )
    .sort()
    .map((name) => [name, headers[name]]);
  const text = JSON.stringify([origin, messageId, correlationId, timestamp, priority, type, own]);
  return createHash('sha256').update(text).update(body).digest().toString('latin1', 0, 12);
}
