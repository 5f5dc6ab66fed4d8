import { withoutUndefined, type Arguments } from './declarable.js';

// -1 means "no limit" on RabbitMQ 4, but discards on the first requeue on 3.
const NO_DELIVERY_LIMIT = 2_147_483_647;

/** A delivery limit from here up counts as none. */
export const NO_PRACTICAL_LIMIT = 1_000_000;

/** What makes a new queue safe. These are stored on users' brokers, and older releases insist on them. */
export function defaultArguments(type: string, stated: Arguments, neverDrops: boolean): Arguments {
  const quorum = type === 'quorum';
  // At-least-once dead-lettering silently does nothing without reject-publish.
  const atLeastOnce =
    quorum &&
    'x-dead-letter-exchange' in stated &&
    (stated['x-overflow'] ?? 'reject-publish') === 'reject-publish';
  return withoutUndefined({
    'x-delivery-limit': quorum ? NO_DELIVERY_LIMIT : undefined,
    'x-overflow': neverDrops || hasLengthLimit(stated) || atLeastOnce ? 'reject-publish' : undefined,
    'x-dead-letter-strategy': atLeastOnce ? 'at-least-once' : undefined,
  });
}

/** The names of the arguments that can have a default on this type of queue, and that the user has left alone. */
export function unstatedDefaults(type: string, stated: Arguments): readonly string[] {
  const names =
    type === 'quorum' ? ['x-delivery-limit', 'x-overflow', 'x-dead-letter-strategy'] : ['x-overflow'];
  return Object.freeze(names.filter((name) => !(name in stated)));
}

/** How a queue with these arguments can lose messages that the defaults would keep, in sentences for the log. */
export function risksOf(values: Arguments): string[] {
  const quorum = values['x-queue-type'] === 'quorum';
  const overflow = values['x-overflow'] ?? 'drop-head';
  const atLeastOnce = values['x-dead-letter-strategy'] === 'at-least-once' && overflow === 'reject-publish';
  return [
    quorum && deliveryLimitRisk(values),
    hasLengthLimit(values) && overflow === 'drop-head' && 'When it is full, it drops its oldest message.',
    quorum &&
      'x-dead-letter-exchange' in values &&
      !atLeastOnce &&
      'The broker may lose a message that it dead-letters, if the target queue is missing, full or down.',
  ].filter((risk) => typeof risk === 'string');
}

function deliveryLimitRisk(values: Arguments): string | undefined {
  const limit = values['x-delivery-limit'] as number | undefined;
  const fate = 'x-dead-letter-exchange' in values ? 'dead-letters' : 'deletes';
  if (limit === undefined)
    return `RabbitMQ 4 ${fate} a message after 20 redeliveries, unless a policy sets a delivery-limit.`;
  if (limit < 0) return `RabbitMQ 3 ${fate} a message the first time that it is requeued.`;
  return limit < NO_DELIVERY_LIMIT ? `The broker ${fate} a message after ${limit} redeliveries.` : undefined;
}

function hasLengthLimit(values: Arguments): boolean {
  return 'x-max-length' in values || 'x-max-length-bytes' in values;
}
