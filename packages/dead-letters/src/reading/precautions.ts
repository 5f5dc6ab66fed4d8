import { RabbitError } from 'nestjs-warren';
import { settingsOf, type QueueDefinition } from './definition.js';

/** What it takes to read one queue without harming it. */
export interface Precautions {
  /** How often a message may be put back before the broker deletes it. */
  returnsAllowed: number;
  /** Whether a message may be at that limit already, so that nothing may be read unless a copy can be sent. */
  mustBeAbleToSend: boolean;
  /** Where a message that is put back goes: to its place, behind others that were put back, or to the end. */
  returnsTo: 'place' | 'returned' | 'end';
  /** An auto-delete queue would go with our consumer, so it is polled. */
  poll: boolean;
}

interface Circumstances {
  brokerMajor: number;
  depth: number;
  /** Whether the operation means to leave messages that it has read. */
  putsBack: boolean;
}

/** A quorum queue that has been full refuses sends until it is down to this share. */
const ROOMY = 0.8;
const DEFAULT_LIMIT_SINCE_4 = 20;
const OUT_OF_REACH = 1_000_000;
/** Without the management API a policy cannot be seen. It is taken to allow this many returns. */
const LIMIT_OF_UNSEEN_POLICY = 3;

export function precautionsFor(
  name: string,
  queue: QueueDefinition | undefined,
  { brokerMajor, depth, putsBack }: Circumstances,
): Precautions {
  if (!queue) return { returnsAllowed: 0, mustBeAbleToSend: true, returnsTo: 'end', poll: true };
  if (queue.type === 'stream') throw refusal(name, 'is a stream, from which no message can be removed.');
  if (queue.type !== 'quorum') {
    return {
      returnsAllowed: Infinity,
      mustBeAbleToSend: false,
      returnsTo: 'place',
      poll: !!queue.auto_delete,
    };
  }

  const limit = deliveryLimit(settingsOf(queue, 'delivery-limit').map(Number), brokerMajor);
  const limited = limit < OUT_OF_REACH;
  const obstacle = obstacleToCopies(queue, depth);
  if (limited && obstacle && putsBack) {
    throw refusal(
      name,
      `was not read: looking counts against its delivery limit of ${limit}, and ${obstacle}. ` +
        'Replay it with no filter, or change that or the delivery-limit by a policy.',
    );
  }
  const certain = queue.effective_policy_definition !== undefined || obstacle !== undefined;
  return {
    returnsAllowed: certain ? limit : Math.min(limit, LIMIT_OF_UNSEEN_POLICY),
    mustBeAbleToSend: limited,
    returnsTo: limit === Infinity ? 'end' : 'returned',
    poll: false,
  };
}

function obstacleToCopies(queue: QueueDefinition, depth: number): string | undefined {
  const has = (name: string): boolean => settingsOf(queue, name).length > 0;
  const nears = (name: string, size: number): boolean =>
    settingsOf(queue, name).some((most) => size >= Number(most) * ROOMY);
  // A copy has the queue's name for its routing key, and would be dead-lettered to nowhere.
  if (has('dead-letter-exchange') && !has('dead-letter-routing-key')) {
    return 'a copy cannot stand in for a message, since it has no dead-letter-routing-key';
  }
  const full = nears('max-length', depth) || nears('max-length-bytes', queue.message_bytes ?? Infinity);
  if (full && settingsOf(queue, 'overflow').includes('reject-publish')) {
    return 'it may be too near its max-length to accept a copy';
  }
  return undefined;
}

function deliveryLimit(stated: number[], brokerMajor: number): number {
  // A negative limit means none on RabbitMQ 4. On 3 it is exceeded by the first return.
  if (brokerMajor < 4) return Math.max(0, Math.min(...stated));
  return stated.length === 0 ? DEFAULT_LIMIT_SINCE_4 : Math.min(...stated.filter((it) => it >= 0));
}

const refusal = (queue: string, why: string): RabbitError =>
  new RabbitError('TOPOLOGY_MISMATCH', `Queue "${queue}" ${why}`);
