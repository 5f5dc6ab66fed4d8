import type { Exchange, Queue } from 'nestjs-warren';
import { notModelled } from './refusals.js';

const EXCHANGE_TYPES = new Set(['direct', 'topic', 'fanout', 'headers']);

/** Where and how a queue is stored, which no app can observe. */
const STORAGE_ARGUMENTS = new Set([
  'x-queue-leader-locator',
  'x-quorum-initial-group-size',
  'x-queue-version',
]);

const ARGUMENTS = {
  exchange: new Set(['alternate-exchange']),
  queue: new Set([
    'x-queue-type',
    'x-message-ttl',
    'x-expires',
    'x-max-length',
    'x-max-length-bytes',
    'x-overflow',
    'x-dead-letter-exchange',
    'x-dead-letter-routing-key',
    'x-dead-letter-strategy',
    'x-max-priority',
    'x-single-active-consumer',
    'x-delivery-limit',
    ...STORAGE_ARGUMENTS,
  ]),
};

export function assertModelled(it: Queue | Exchange): void {
  const subject = `the ${it.kind} "${it.name}"`;
  if (it.kind === 'exchange' && !EXCHANGE_TYPES.has(it.type))
    throw notModelled(`the type "${it.type}" of ${subject}`);
  const unknown = Object.keys(it.arguments).find((name) => !ARGUMENTS[it.kind].has(name));
  if (unknown !== undefined) throw notModelled(`the argument "${unknown}" of ${subject}`);
}

/** Stands in for amqplib's channel. Looking at it is harmless; calling it is refused. */
export const NO_RAW_CHANNEL: unknown = new Proxy(
  {},
  {
    get: (_target, name) =>
      typeof name === 'symbol' || name === 'then'
        ? undefined
        : (): never => {
            throw notModelled(`amqplib's own channel, on which ${name}() was called`);
          },
  },
);
