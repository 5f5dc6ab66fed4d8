import { headerBytes, MAX_HEADER_BYTES, MAX_TTL } from '../message/encodable.js';
import { isShortString } from '../message/wire.js';
import type { Binding } from './binding.js';
import type { Arguments, Declarable } from './declarable.js';
import type { Exchange } from './exchange.js';
import type { Queue } from './queue.js';

const RANGES: Record<string, [min: number, max: number]> = {
  'x-message-ttl': [0, MAX_TTL],
  'x-expires': [1, MAX_TTL],
  'x-max-length': [0, Number.MAX_SAFE_INTEGER],
  'x-max-length-bytes': [0, Number.MAX_SAFE_INTEGER],
  'x-max-priority': [1, 255],
  // RabbitMQ 3 takes -1 as a limit that is already passed.
  'x-delivery-limit': [0, Number.MAX_SAFE_INTEGER],
};
const QUORUM_ONLY = /^x-(delivery-limit|dead-letter-strategy|consumer-timeout|delayed-retry-|quorum-)/;

/** Why the broker would refuse or silently ignore a definition, with the remedy. Nothing if it is sound. */
export function faultOf(declarable: Declarable): string | undefined {
  if (declarable.kind === 'managed') return undefined;
  const own =
    declarable.kind === 'queue'
      ? queueFault(declarable)
      : declarable.kind === 'exchange'
        ? exchangeFault(declarable)
        : bindingFault(declarable);
  return own ?? argumentsFault(declarable.arguments);
}

export function nameFault(name: unknown): string | undefined {
  if (typeof name !== 'string' || name === '') return 'has no name. Is a setting unset?';
  if (!isShortString(name))
    return 'has a name of more than 255 bytes, or one that is not valid text. Shorten or correct it.';
  if (/[\r\n]/.test(name))
    return 'has a line break in its name, which the broker would remove. Leave it out.';
  return undefined;
}

function argumentsFault(values: Arguments): string | undefined {
  return headerBytes('arguments', values) > MAX_HEADER_BYTES
    ? 'has an argument that AMQP cannot carry. Use strings, finite numbers and booleans.'
    : undefined;
}

function queueFault(queue: Queue): string | undefined {
  const args = queue.arguments;
  const badName = nameFault(queue.name);
  if (badName) return badName;
  if (queue.name.startsWith('amq.')) return 'starts with "amq.", which the broker reserves. Rename it.';
  for (const [name, [min, max]] of Object.entries(RANGES)) {
    const value = args[name] as number | undefined;
    if (value !== undefined && !(Number.isInteger(value) && value >= min && value <= max)) {
      return `has ${name} ${JSON.stringify(value)}. Give it a whole number from ${min} to ${max}.`;
    }
  }
  if (!/^(undefined|reject-publish|drop-head|reject-publish-dlx)$/.test(String(args['x-overflow']))) {
    return 'has an unknown overflow. Use reject-publish, drop-head or reject-publish-dlx.';
  }
  if (queue.deadLetterRoutingKey !== undefined && queue.deadLetterExchange === undefined) {
    return 'has a dead-letter routing key but no dead-letter exchange. Add .deadLetterExchange().';
  }
  if (![queue.deadLetterExchange, queue.deadLetterRoutingKey].every((it) => isShortString(it ?? ''))) {
    return 'needs strings of at most 255 bytes as its dead-letter exchange and key.';
  }
  if (!queue.durable && !queue.exclusive) {
    return 'is shared but not durable, which RabbitMQ 4.3 refuses. Make it .exclusive(), or durable with .expires().';
  }
  if ('x-queue-mode' in args || args['x-queue-version'] === 1) {
    return 'sets x-queue-mode or x-queue-version 1, which RabbitMQ 4.3 refuses. Remove it.';
  }
  if (queue.type === 'quorum') return quorumFault(queue);
  if (queue.type !== 'classic') return 'must be a quorum or a classic queue.';
  const quorumOnly = Object.keys(args).find((name) => QUORUM_ONLY.test(name));
  return (
    quorumOnly &&
    `is a classic queue, but only quorum queues have ${quorumOnly}. Remove it, or make it a quorum queue.`
  );
}

function quorumFault({ arguments: args, durable, exclusive, autoDelete }: Queue): string | undefined {
  const classicOnly =
    (exclusive && 'exclusive') ||
    (autoDelete && 'auto-delete') ||
    (!durable && 'non-durable') ||
    ('x-max-priority' in args && 'given a maxPriority') ||
    (args['x-overflow'] === 'reject-publish-dlx' && 'given the overflow reject-publish-dlx');
  if (classicOnly)
    return `is a quorum queue, which cannot be ${classicOnly}. Remove that, or use .classic().`;
  if (args['x-dead-letter-strategy'] === 'at-least-once' && args['x-overflow'] !== 'reject-publish') {
    return 'asks for at-least-once dead-lettering, which needs a dead-letter exchange and the overflow reject-publish.';
  }
  return undefined;
}

function exchangeFault({ name, type }: Exchange): string | undefined {
  if (name === '') return 'is the default exchange, which always exists. Send to "" without declaring it.';
  if (type === 'x-delayed-message') return 'needs an archived plugin. Use the "delay" option of a send.';
  const badName = nameFault(name);
  if (badName || !name.startsWith('amq.')) return badName;
  return 'starts with "amq.", which the broker reserves. Refer to it by its name, as a string.';
}

function bindingFault({ exchange, destination, key, arguments: args }: Binding): string | undefined {
  if (exchange === '')
    return 'binds to the default exchange, which already routes to every queue by its name.';
  if (!isShortString(key)) return 'needs a string of at most 255 bytes as its key.';
  const skipped = Object.keys(args).find((name) => name.startsWith('x-') && name !== 'x-match');
  if (skipped && (args['x-match'] === 'all' || args['x-match'] === 'any')) {
    return `matches on "${skipped}", which the broker skips unless x-match is "${args['x-match']}-with-x".`;
  }
  return nameFault(exchange) ?? nameFault(destination);
}
