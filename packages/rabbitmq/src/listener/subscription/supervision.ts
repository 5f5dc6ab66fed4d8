import type { QueueInfo } from '../../connection/driver.js';
import { pauseInBackground } from '../../support/time.js';
import type { Consumer } from '../consumer.js';
import type { PipelineParts } from '../pipeline.js';
import { StallDetector } from './stall-detector.js';

const INTERVAL = 10_000;
const SHORTEST_STUCK_TIME = 60_000;

/**
 * Yields at each interval, for as long as the consumer accepts deliveries. It yields the queue's counts if the consumer
 * has had no delivery in that time although it `expectsOne`, and otherwise nothing.
 */
export async function* idleChecks(
  consumer: Consumer,
  interval: number,
  expectsOne: () => boolean,
): AsyncGenerator<QueueInfo | undefined> {
  while (consumer.accepting) {
    const { received } = consumer;
    await pauseInBackground(interval, consumer.closing);
    const isIdle = (): boolean => consumer.accepting && consumer.received === received && expectsOne();
    const queue = isIdle() ? await consumer.inspectQueue() : undefined;
    if (consumer.accepting) yield isIdle() ? queue : undefined;
  }
}

/**
 * Watches a consumer for two faults that raise no error. Handlers that are stuck show in the listener's state. A
 * consumer that the broker no longer serves is renewed, which costs nothing since it holds no delivery.
 */
export async function supervise(
  consumer: Consumer,
  { plan, broker, gate, state }: PipelineParts,
): Promise<void> {
  // A listener with a timeout has said how long its calls may take.
  const limit = Math.max(SHORTEST_STUCK_TIME, 2 * (plan.options.timeout ?? 0) + INTERVAL);
  const reason = `it has no room for another message, and no handler has ended for ${limit / 1000} s.`;
  const isQuorum = consumer.partition !== undefined || plan.definition?.type !== 'classic';
  // A user who may not declare may be refused a passive declare too, which would close the consumer's channel.
  const mayInspect = (): Promise<boolean> => broker.declarer.queueInfo(plan.queue).then(Boolean, () => false);
  const mayStall = isQuorum && !plan.options.exclusive && (broker.options.declare || (await mayInspect()));
  const stalls = new StallDetector();
  const progress = (): number => gate.released + consumer.settled;
  let before = progress();
  let stuckFor = 0;
  for await (const queue of idleChecks(consumer, INTERVAL, () => mayStall && consumer.unsettled === 0)) {
    if (stalls.isShownBy(consumer.received, queue)) break;
    const full =
      gate.isFull || (!gate.isPaced && (gate.hasUnopened || consumer.unsettled >= consumer.prefetch));
    stuckFor = full && progress() === before ? stuckFor + INTERVAL : 0;
    before = progress();
    if (stuckFor < limit) state.clear(consumer);
    else state.raise(consumer, { state: 'blocked', reason });
  }
  state.clear(consumer);
  if (consumer.accepting) await consumer.renew();
}
