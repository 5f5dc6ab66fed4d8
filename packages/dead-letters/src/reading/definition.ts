import type { Channel } from 'amqplib';
import { Queue, type RabbitAdmin } from 'nestjs-warren';
import { ManagementApi } from '../../../management/src/management-api.js';

/** A queue as the management API describes it. */
export interface QueueDefinition {
  type: string;
  auto_delete?: boolean;
  message_bytes?: number;
  arguments: Record<string, unknown>;
  /** Missing where only AMQP could be asked, and for the first seconds of a queue. */
  effective_policy_definition?: Record<string, unknown>;
}

/** A setting that an argument or a policy can make. The argument comes first. */
export function settingsOf(queue: QueueDefinition, name: string): unknown[] {
  const values = [queue.arguments[`x-${name}`], queue.effective_policy_definition?.[name]];
  return values.filter((value) => value !== undefined);
}

/** What can be found out about an existing queue; nothing if this user may not ask. */
export async function findDefinition(
  admin: RabbitAdmin,
  queue: string,
): Promise<QueueDefinition | undefined> {
  const { management } = admin;
  const described =
    management &&
    (await new ManagementApi(management, { subject: `Queue "${queue}"`, tag: 'management' })
      .get<QueueDefinition>(['queues', management.vhost, queue])
      // The API only sharpens the picture, and may be what is broken just now.
      .catch(() => undefined));
  return described?.arguments ? described : askByDeclaring(admin, queue);
}

const MOST_GUESSES = 16;
const DIFFERENCE =
  /inequivalent arg '([\w-]+)' .* but current is (?:none|(?:the value )?'(.*?)'(?: of type '(\w+)')?)"?$/s;

/** AMQP has no way to read a queue's arguments, but a refused declaration names one that differs. */
async function askByDeclaring(admin: RabbitAdmin, queue: string): Promise<QueueDefinition | undefined> {
  const guess = { ...new Queue(queue).arguments };
  const declare = async (channel: Channel): Promise<void> => {
    await channel.checkQueue(queue);
    await channel.assertQueue(queue, { durable: true, arguments: guess });
  };
  for (let guesses = 0; guesses < MOST_GUESSES; guesses++) {
    try {
      await admin.withChannel(declare);
      return { type: guess['x-queue-type'] as string, arguments: guess };
    } catch (error) {
      const [, name, value, wireType] = DIFFERENCE.exec((error as Error).message) ?? [];
      if (name === undefined) return undefined;
      // Only a classic queue can be transient or auto-delete, and the first hides whether it is the second.
      if (!name.startsWith('x-')) return { type: 'classic', auto_delete: true, arguments: {} };
      if (name === 'x-queue-type') return { type: value ?? 'classic', arguments: {} };
      guess[name] = value === undefined ? undefined : typed(value, wireType);
    }
  }
  return undefined;
}

function typed(value: string, wireType: string | undefined): unknown {
  if (wireType !== 'longstr' && /^(-?\d+|true|false)$/.test(value)) return JSON.parse(value);
  return value;
}
