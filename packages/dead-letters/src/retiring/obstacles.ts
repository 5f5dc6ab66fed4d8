import { setTimeout as sleep } from 'node:timers/promises';
import {
  countQueues,
  ignore,
  looksIdle,
  parseHelperName,
  settingsOf,
  type Broker,
  type QueueDefinition,
} from '../../../rabbitmq/src/internal.js';
import type { RetireOptions } from '../options.js';
import { isUnused } from '../waiting.js';
import { countDelayed } from './delayed.js';
import type { Inventory } from './inventory.js';

/** The management API's figures can be this old. */
const STATISTICS_LAG = 6500;

interface Statistics {
  messages?: number;
  messages_ready?: number;
  messages_dlx?: number;
}

const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

/** Why a queue and its helpers cannot be deleted now, each in a sentence. */
export async function findObstacles(
  broker: Broker,
  queue: string,
  inventory: Inventory,
  options: RetireOptions,
): Promise<string[]> {
  const plain = [...(await inUse(broker, inventory)), ...(await dependedOn(broker, queue, inventory))];
  if (plain.length > 0) return plain;
  const delayed = await countDelayed(broker, queue, inventory, options);
  if (delayed > 0) return [`Queue "${queue}" is the address of ${counted(delayed, 'delayed message')}.`];
  return hiddenMessages(queue, inventory, options.signal);
}

async function inUse(broker: Broker, { queues }: Inventory): Promise<string[]> {
  const counts = await countQueues(broker, [...queues.keys()], (name) => queues.get(name));
  const obstacles = counts.map(async (info) => {
    if (!info) return [];
    const { name, messageCount, consumerCount } = info;
    const facts = [
      queues.get(name)?.type === 'stream' && 'is a stream, whose messages cannot be counted',
      messageCount > 0 && `holds ${counted(messageCount, 'message')}`,
      consumerCount > 0 && !(await isUnused(broker, name)) && `has ${counted(consumerCount, 'consumer')}`,
    ];
    return facts.flatMap((fact) => (fact ? `Queue "${name}" ${fact}.` : []));
  });
  return (await Promise.all(obstacles)).flat();
}

/** An idle one is no obstacle, or two queues that dead-letter to each other could never be retired. */
async function dependedOn(broker: Broker, queue: string, { dependants }: Inventory): Promise<string[]> {
  // Only its own connection may ask about an exclusive queue.
  const shared = new Map(dependants.flatMap((it) => (it.exclusive ? [] : [[it.name, it]])));
  const counts = await countQueues(broker, [...shared.keys()], (name) => shared.get(name));
  const idle = new Set([...shared.keys()].filter((_, index) => !counts[index] || looksIdle(counts[index])));
  return dependants
    .filter(({ name }) => !idle.has(name))
    .map(({ name }) => `Queue "${name}" has messages or consumers, and its dead letters need "${queue}".`);
}

/** AMQP counts neither the messages that wait for dead-lettering, nor a classic queue's unacked ones. */
async function hiddenMessages(
  queue: string,
  { queues, exchanges, vhost }: Inventory,
  signal?: AbortSignal,
): Promise<string[]> {
  const mayHoldDeadLetters = ([name, definition]: [string, QueueDefinition]): boolean => {
    if (!settingsOf(definition, 'dead-letter-strategy').includes('at-least-once')) return false;
    if (name === queue) return true;
    // A retry waits for dead-lettering only if the route back to its queue is gone.
    const [returnExchange] = settingsOf(definition, 'dead-letter-exchange') as string[];
    return !queues.has(parseHelperName(name)?.owner ?? '') || !exchanges.includes(returnExchange ?? '');
  };
  const mayHide = queues.get(queue)?.type === 'classic' || [...queues].some(mayHoldDeadLetters);
  const read = async (): Promise<string[]> => {
    const obstacles = Array.from(queues.keys(), async (name) => {
      const figures = await vhost.api.get<Statistics>(['queues', vhost.api.vhost, name]);
      const hidden = Math.max(
        (figures?.messages ?? 0) - (figures?.messages_ready ?? 0),
        figures?.messages_dlx ?? 0,
      );
      return hidden > 0
        ? `Queue "${name}" holds ${counted(hidden, 'message')} unacked or waiting for dead-lettering.`
        : [];
    });
    return (await Promise.all(obstacles)).flat();
  };
  if (!mayHide && (await read()).length === 0) return [];
  await sleep(STATISTICS_LAG, undefined, { signal }).catch(ignore);
  return read();
}
