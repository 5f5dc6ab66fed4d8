import { UsageError } from '../exit.js';
import type { Action } from './action.js';

export const queues: Action<string[]> = (names, flags, terminal) => {
  if (names.length === 0 && !flags.managementUrl) {
    throw new UsageError(
      'Only the management API can list queues. Set RABBITMQ_MANAGEMENT_URL, give --management-url, or name the queues.',
    );
  }
  return async (service) => {
    const summaries = await service.queues(...names);
    if (flags.json) return terminal.json(summaries);
    await terminal.table(
      ['QUEUE', 'MESSAGES', 'CONSUMERS', 'PARKED', 'PARKED IN'],
      summaries.map((it) => [it.name, it.messages, it.consumers, it.parked, it.deadLetterQueues.join(', ')]),
    );
  };
};
