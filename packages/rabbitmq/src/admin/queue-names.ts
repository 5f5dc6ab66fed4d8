import { ignore } from '../support/maybe-promise.js';
import type { ManagementAccess } from '../topology/declarable.js';
import { ManagementApi, WITHOUT_STATISTICS } from './management-api.js';

/** Short, because the caller can ask over AMQP instead. */
const TIMEOUT = 2000;

/**
 * The names of the vhost's queues that contain `text`, or nothing if the management API does not answer. It spares
 * the broker's log, which gets an error whenever AMQP asks about a queue that does not exist.
 */
export async function listQueueNames(
  { management, closing }: { management?: ManagementAccess; closing: AbortSignal },
  text = '',
): Promise<Set<string> | undefined> {
  if (!management) return undefined;
  const api = new ManagementApi(management, {
    subject: 'Listing the queues',
    tag: 'management',
    timeout: TIMEOUT,
    signal: closing,
  });
  const query = { ...WITHOUT_STATISTICS, columns: 'name', ...(text && { name: text }) };
  const queues = await api.list<{ name: string }>('queues', query).catch(ignore);
  return queues ? new Set(queues.map(({ name }) => name)) : undefined;
}
