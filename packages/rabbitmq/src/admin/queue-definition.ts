import type { Arguments } from '../topology/declarable.js';
import { OwnQueue, Queue } from '../topology/queue.js';
import { findArguments } from './declared-queues.js';
import { ManagementApi } from './management-api.js';
import type { AdminBroker } from './rabbit-admin.js';
import { differenceOf } from './refusals.js';

/** An existing queue, in the words of the management API. */
export interface QueueDefinition {
  type: string;
  auto_delete?: boolean;
  message_bytes?: number;
  arguments: Arguments;
  /** Missing where only AMQP could be asked, and for the first seconds of a queue. */
  effective_policy_definition?: Record<string, unknown>;
}

/** The values of a setting that an argument or a policy can make. The argument comes first. */
export function settingsOf(queue: QueueDefinition, name: string): unknown[] {
  const values = [queue.arguments[`x-${name}`], queue.effective_policy_definition?.[name]];
  return values.filter((value) => value !== undefined);
}

/** What can be found out about an existing queue. Nothing if this user may not ask. */
export async function findDefinition(
  broker: AdminBroker,
  queue: string,
): Promise<QueueDefinition | undefined> {
  const api = ManagementApi.of(broker, `Queue "${queue}"`);
  // The API only adds the policies, and may be what is broken just now.
  const described = await api?.get<QueueDefinition>(['queues', api.vhost, queue]).catch(() => undefined);
  return described?.arguments ? described : askByDeclaring(broker, new OwnQueue(queue));
}

async function askByDeclaring(broker: AdminBroker, guess: Queue): Promise<QueueDefinition | undefined> {
  const { name, type } = guess;
  const declare = async (definition: Queue): Promise<void> => {
    await broker.declarer.call(`Queue "${name}"`, async (channel) => {
      await channel.checkQueue(name);
      await channel.declareQueue(name, definition);
    });
  };
  try {
    const found = await findArguments(guess, declare);
    return found && { type, arguments: found };
  } catch (error) {
    const { argument, current } = differenceOf((error as Error).cause) ?? {};
    if (current === undefined) return undefined;
    // Only a classic queue can be transient or auto-delete, and the first hides whether it is the second.
    if (argument !== 'x-queue-type') return { type: 'classic', auto_delete: true, arguments: {} };
    if (current === 'stream') return { type: current, arguments: {} };
    const classic = type === 'quorum' && (await askByDeclaring(broker, new Queue(name, { type: 'classic' })));
    return classic || { type: 'classic', arguments: {} };
  }
}
