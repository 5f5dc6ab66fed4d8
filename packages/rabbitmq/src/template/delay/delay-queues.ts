import { createHash } from 'node:crypto';
import type { FailingQueues } from '../../admin/failing-queues.js';
import type { HelperQueue } from '../../admin/helper-queue.js';
import { HelperName } from '../../support/helper-names.js';
import { OwnQueue, type Queue } from '../../topology/queue.js';

// These names and arguments are stored on users' brokers: never change them.

export const MAX_DELAY = 30 * 86_400_000;
/** A shorter wait costs less in the process than another trip through the broker. */
export const SHORTEST_BUCKET = 128;
const LONGEST_GROUP = 128;

/** The queues in which the delayed messages of one group wait. With no group, those that all apps share. */
export class DelayQueues {
  /** Where a delayed message arrives after each of its waits, to be moved on. */
  readonly due: Queue;
  /** One for each power of two, shortest first. Each holds one wait, so no message blocks another. */
  readonly buckets: HelperQueue[] = [];

  constructor(group?: string) {
    const name = HelperName.delay(group && asWord(group));
    this.due = new OwnQueue(name);
    for (let ttl = SHORTEST_BUCKET; ttl <= MAX_DELAY; ttl *= 2) {
      const queue = new OwnQueue(HelperName.delayBucket(name, ttl), {
        ttl,
        deadLetterExchange: '',
        deadLetterRoutingKey: name,
      });
      this.buckets.push({ queue, routes: [this.due] });
    }
  }

  /** The queue for the longest wait within `remaining`. A shorter wait replaces one whose queue is failing. */
  bucketFor(remaining: number, failing?: FailingQueues): HelperQueue {
    const fitting = this.buckets.filter((_, index) => SHORTEST_BUCKET * 2 ** index <= remaining);
    const working = fitting.findLast(({ queue }) => !failing?.shouldAvoid(queue.name));
    return working ?? fitting.at(-1) ?? { queue: this.due, routes: [] };
  }
}

/** With no dot in it, so that no group's name is that of another group's bucket. */
function asWord(group: string): string {
  const word = group.replace(/[^\w-]/gu, (it) => Buffer.from(it).toString('hex').replace(/../g, '%$&'));
  return word.length > LONGEST_GROUP ? createHash('sha256').update(group).digest('hex') : word;
}
