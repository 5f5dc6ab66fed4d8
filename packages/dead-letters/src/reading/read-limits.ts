import {
  isWaitingQueue,
  NO_PRACTICAL_LIMIT,
  settingsOf,
  type QueueDefinition,
} from '../../../rabbitmq/src/internal.js';
import type { ExistingQueue } from '../existing-queue.js';

/** What restricts the reading of one queue. */
export interface ReadLimits {
  /** The delivery limit. Nothing if a policy may have set one that cannot be seen, which could be 0. */
  limit?: number;
  /** Why a copy could not take a message's place. */
  obstacle?: string;
}

/** A quorum queue that has been full refuses sends until it is down to this share. */
const REFILL_SHARE = 0.8;
const DEFAULT_LIMIT_SINCE_4 = 20;

export function readLimitsOf({ name, definition, messageCount }: ExistingQueue, version = '4'): ReadLimits {
  if (!definition) return {};
  const obstacle = obstacleToCopies(name, definition, messageCount);
  if (definition.type !== 'quorum') return { limit: Infinity, obstacle };

  const stated = deliveryLimit(
    settingsOf(definition, 'delivery-limit').map(Number),
    Number.parseInt(version),
  );
  // A queue that takes no copy can only be held, and a limit loses nothing where there is a dead-letter exchange.
  const isSafeToHold = obstacle !== undefined && settingsOf(definition, 'dead-letter-exchange').length > 0;
  if (definition.effective_policy_definition === undefined && !isSafeToHold) return { obstacle };
  return { limit: stated < NO_PRACTICAL_LIMIT ? stated : Infinity, obstacle };
}

function obstacleToCopies(name: string, queue: QueueDefinition, depth: number): string | undefined {
  const has = (setting: string): boolean => settingsOf(queue, setting).length > 0;
  const nears = (setting: string, size: number): boolean =>
    settingsOf(queue, setting).some((most) => size >= Number(most) * REFILL_SHARE);
  if (isWaitingQueue(name)) return 'a copy would start its wait again';
  // A copy has the queue's name for its routing key, and would be dead-lettered to nowhere.
  if (has('dead-letter-exchange') && !has('dead-letter-routing-key')) {
    return 'a copy cannot stand in for a message, since it has no dead-letter-routing-key';
  }
  const full = nears('max-length', depth) || nears('max-length-bytes', queue.message_bytes ?? Infinity);
  const refuses = settingsOf(queue, 'overflow').includes('reject-publish');
  return full && refuses ? 'it may be too near its max-length to accept a copy' : undefined;
}

function deliveryLimit(stated: number[], brokerMajor: number): number {
  // A negative limit means none on RabbitMQ 4. On 3 it is exceeded by the first return.
  if (brokerMajor < 4) return Math.max(0, Math.min(...stated));
  return stated.length === 0 ? DEFAULT_LIMIT_SINCE_4 : Math.min(...stated.filter((it) => it >= 0));
}
