import { setTimeout as sleep } from 'node:timers/promises';
import type { Broker } from '../../rabbitmq/src/internal.js';

const LONGEST_PAUSE = 100;
/** A running app renews its helper queues with a consumer that leaves at once. */
const RENEWAL_TIME = 1000;

/** Whether `condition` becomes true within `timeout`. For states that the broker gives no event for. */
export async function pollUntil(timeout: number, condition: () => Promise<boolean>): Promise<boolean> {
  const deadline = performance.now() + timeout;
  for (let pause = 2; !(await condition()); pause = Math.min(2 * pause, LONGEST_PAUSE)) {
    if (performance.now() > deadline) return false;
    await sleep(pause);
  }
  return true;
}

/** Whether a queue has no consumer that stays. */
export function isUnused({ declarer }: Broker, queue: string): Promise<boolean> {
  return pollUntil(RENEWAL_TIME, async () => !(await declarer.queueInfo(queue))?.consumerCount);
}

/** As `Promise.all`, but it lets all end before it rejects, so that every confirmed copy gets its ack. */
export async function settleAll<T>(items: T[], work: (item: T) => Promise<unknown>): Promise<void> {
  const failure = (await Promise.allSettled(items.map(work))).find((it) => it.status === 'rejected');
  if (failure) throw failure.reason;
}
