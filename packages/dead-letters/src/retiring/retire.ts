import { isRabbitError } from 'nestjs-warren';
import type { Broker } from '../../../rabbitmq/src/internal.js';
import { assertQueueName, noSuchQueue } from '../existing-queue.js';
import type { RetireOptions } from '../options.js';
import { withReadLock } from '../reading/lock.js';
import { deleteIfIdle } from './delete-if-idle.js';
import { findObstacles } from './obstacles.js';
import { takeInventory, type Inventory } from './inventory.js';

/** What retiring a queue did, or would do. */
export interface RetireResult {
  queue: string;
  /** Whether all of it was deleted. Never in a dry run. */
  retired: boolean;
  /** The queues and exchanges that were deleted, or in a dry run would be. */
  queues: string[];
  exchanges: string[];
  /** Why it cannot be retired now. */
  obstacles: string[];
  /** What was left alone, and what could not be checked. */
  notes: string[];
}

export async function retire(broker: Broker, queue: string, options: RetireOptions): Promise<RetireResult> {
  const { dryRun, confirm, signal } = options;
  assertQueueName(queue);
  await broker.whenReady();
  const found = await takeInventory(broker, queue);
  const plan = { queues: [...found.queues.keys()], exchanges: found.exchanges, notes: found.notes };
  if (plan.queues.length + plan.exchanges.length === 0) throw noSuchQueue(queue);
  const result: RetireResult = {
    queue,
    retired: false,
    queues: [],
    exchanges: [],
    obstacles: [],
    notes: plan.notes,
  };
  const isClear = async (): Promise<boolean> => {
    result.obstacles = await findObstacles(broker, queue, found, options);
    return result.obstacles.length === 0 && !signal?.aborted;
  };

  if (dryRun) return (await isClear()) ? { ...result, ...plan } : result;
  if (confirm && !((await isClear()) && (await confirm(plan)) === true)) return result;
  if (await isClear()) await deleteAll(broker, found, result);
  return { ...result, notes: [...new Set(result.notes)] };
}

/** The queue itself goes first: it is the likeliest to get a message, and its helpers are then still there. */
async function deleteAll(
  broker: Broker,
  { queues, exchanges, vhost }: Inventory,
  result: RetireResult,
): Promise<void> {
  for (const [name, definition] of queues) {
    const bindings = vhost.routes.bindings.filter(
      (it) => it.destinationType === 'queue' && it.destination === name,
    );
    const obstacle = await withReadLock(broker, name, () => deleteIfIdle(broker, name, definition, bindings));
    if (obstacle) return void result.obstacles.push(obstacle);
    result.queues.push(name);
  }
  for (const name of exchanges) {
    try {
      await broker.declarer.call(`Exchange "${name}"`, (channel) => channel.deleteExchange(name, true));
      broker.topology.remove('exchange', name);
      result.exchanges.push(name);
    } catch (error) {
      if (!isRabbitError(error, 'TOPOLOGY_MISMATCH')) throw error;
      result.notes.push(`Exchange "${name}" stays, because it is bound to another queue.`);
    }
  }
  result.retired = true;
}
