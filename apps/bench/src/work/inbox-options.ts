import type { QueueOptions } from 'nestjs-warren';
import type { Trial } from './work.js';

/** Every contender gets a queue with the same arguments. */
export function inboxOptions({ queueType, load }: Trial): QueueOptions {
  return {
    type: queueType,
    ...((load === 'ordered' || load === 'partitioned') && { singleActiveConsumer: true }),
  };
}
