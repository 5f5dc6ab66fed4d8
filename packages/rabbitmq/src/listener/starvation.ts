import type { QueueInfo } from '../connection/driver.js';
import { systemClock } from '../support/time.js';
import type { Consumer } from './consumer.js';
import type { ListenerPlan } from './plan.js';

const INTERVAL = 10_000;

/**
 * After a leader election, a quorum queue can lose a consumer's acks and never serve it again, on a channel that
 * looks healthy. Resolves with true if the consumer seems starved, and with false when it ends.
 */
export async function untilStarved(
  consumer: Consumer,
  plan: ListenerPlan,
  mayCheck: boolean,
): Promise<boolean> {
  for (let strikes = 0; strikes < 2;) {
    const { received } = consumer;
    await systemClock.sleep(INTERVAL, consumer.stopping);
    const silent = (): boolean => consumer.accepting && consumer.received === received && !consumer.busy;
    const queue = silent() && mayCheck ? await consumer.inspectQueue() : undefined;
    if (!consumer.accepting) return false;
    strikes = silent() && isSuspicious(consumer, plan, queue) ? strikes + 1 : 0;
  }
  return true;
}

function isSuspicious({ received }: Consumer, plan: ListenerPlan, queue: QueueInfo | undefined): boolean {
  const alone = queue?.consumerCount === 1;
  const single = plan.ordered || plan.definition?.singleActiveConsumer;
  // One that has never had a delivery may be a standby, and is rightly passed over.
  if (queue?.messageCount) return alone || received > 0;
  // Others may be keeping the queue empty. To be out of credit, this one must have had a whole window.
  return !alone && !single && received >= plan.prefetch;
}
