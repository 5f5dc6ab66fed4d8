import type { Arguments } from '../../topology/declarable.js';
import { NO_PRACTICAL_LIMIT } from '../../topology/default-arguments.js';
import type { TopologyDifference } from '../../topology/difference.js';
import type { FoundPolicy } from './broker-state.js';
import type { UsedQueue } from './expectation.js';

/** A queue under its policies. */
export interface QueueUnderPolicy {
  role: UsedQueue['role'];
  type: string;
  arguments: Arguments;
  /** A user's policy and an operator's, in that order. */
  policies: FoundPolicy[];
  /** Whether an exchange leads to any queue. */
  routes(exchange: string): boolean;
}

export interface Risk {
  severity: TopologyDifference['severity'];
  consequence: string;
}

/** Of a policy's limit and the queue's own, the lower one counts. */
const LIMITS = ['message-ttl', 'expires', 'max-length', 'max-length-bytes', 'delivery-limit'];

export const isRiskyKey = (key: string): boolean => key === 'overflow' || LIMITS.includes(key);

const error = (consequence: string): Risk => ({ severity: 'error', consequence });

/** What one setting of one of a queue's policies does to the guarantees. Nothing if they still hold. */
export function riskOf(queue: QueueUnderPolicy, key: string, value: unknown): Risk | undefined {
  if (key === 'overflow') return value === settingOf(queue, key) ? overflowRisk(queue) : undefined;
  const [limit, own = Infinity] = [value as number, queue.arguments[`x-${key}`] as number | undefined];
  if (!LIMITS.includes(key) || limit < 0 || (own >= 0 && limit >= own)) return undefined;

  if (key === 'expires')
    return error('The broker deletes such a queue with its messages while the app is stopped.');
  if (key === 'delivery-limit') {
    const applies = queue.type === 'quorum' && limit < NO_PRACTICAL_LIMIT && !expiresByDesign(queue);
    return applies
      ? removalRisk(queue, 'a message that is redelivered more often, as after restarts')
      : undefined;
  }
  if (key === 'message-ttl') {
    if (!expiresByDesign(queue)) return removalRisk(queue, 'messages that have waited that long');
    return queue.role === 'delay'
      ? undefined
      : { severity: 'warning', consequence: 'Retries come too early.' };
  }
  if (dropsOldest(queue)) return removalRisk(queue, 'the oldest message when the queue is full');
  return queue.role === 'own'
    ? undefined
    : { severity: 'info', consequence: 'A full helper queue refuses messages, and loses none.' };
}

function overflowRisk(queue: QueueUnderPolicy): Risk | undefined {
  const own = queue.arguments;
  if (!dropsOldest(queue) || own['x-overflow'] !== 'reject-publish') return undefined;
  if (own['x-dead-letter-strategy'] === 'at-least-once')
    return error(
      'That turns at-least-once dead-lettering off, so the broker may lose messages that it moves on.',
    );
  const limited = 'x-max-length' in own || 'x-max-length-bytes' in own;
  return limited ? removalRisk(queue, 'the oldest message when the queue is full') : undefined;
}

/** The app's own queue loses nothing by a removal, as long as its dead letters arrive somewhere. */
function removalRisk(queue: QueueUnderPolicy, what: string): Risk | undefined {
  const exchange = settingOf(queue, 'dead-letter-exchange') as string | undefined;
  if (queue.role !== 'own' || exchange === undefined || !queue.routes(exchange))
    return error(`The broker removes ${what}.`);
  const atLeastOnce = settingOf(queue, 'dead-letter-strategy') === 'at-least-once' && !dropsOldest(queue);
  if (atLeastOnce || queue.type !== 'quorum') return undefined;
  return {
    severity: 'warning',
    consequence: `The broker dead-letters ${what}, but may lose it on the way without "dead-letter-strategy": "at-least-once" and "overflow": "reject-publish".`,
  };
}

const expiresByDesign = ({ role, arguments: own }: QueueUnderPolicy): boolean =>
  role !== 'own' && 'x-message-ttl' in own;

function dropsOldest(queue: QueueUnderPolicy): boolean {
  const overflow = settingOf(queue, 'overflow') ?? 'drop-head';
  return overflow === 'drop-head' || (overflow === 'reject-publish-dlx' && queue.type === 'quorum');
}

/** The queue's argument wins over a policy, except for a quorum queue's overflow. */
function settingOf({ type, arguments: own, policies }: QueueUnderPolicy, key: string): unknown {
  const byPolicy = policies.findLast(({ definition }) => key in definition)?.definition[key];
  return key === 'overflow' && type === 'quorum'
    ? (byPolicy ?? own[`x-${key}`])
    : (own[`x-${key}`] ?? byPolicy);
}
