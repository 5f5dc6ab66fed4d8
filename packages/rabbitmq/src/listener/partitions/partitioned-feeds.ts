import { onAbort } from '../../support/abort.js';
import { HelperName } from '../../support/helper-names.js';
import type { PipelineParts } from '../pipeline.js';
import type { ListenerPlan } from '../plan/plan.js';
import type { QueueFeed } from '../subscription/queue-feed.js';
import type { Feed, Terms } from '../subscription/subscription.js';
import { declarePartition } from './declare.js';
import { handOverWhenPassedOver } from './hand-over.js';
import { InstanceNumber } from './instance-number.js';
import { prioritiesOf } from './priorities.js';

/** Below that of an instance without partitions, so that routing begins only when the last of those has gone. */
const ROUTER_PRIORITY = -(2 ** 31);

/** How a listener consumes one of `count` partitions. */
export function partitionTerms(plan: ListenerPlan, partition: number, count: number): Terms {
  const prefetch = Math.ceil(plan.partitionsPrefetch / count);
  return { queue: HelperName.partition(plan.queue, partition), partition, prefetch };
}

/** What a partitioned listener consumes until `stop`: its own queue, to route it, and every partition. */
export function partitionedFeeds(
  parts: PipelineParts,
  own: QueueFeed,
  count: number,
  stop: AbortSignal,
): Feed[] {
  const { plan, broker, reporter, state, parking } = parts;
  // Room for a deploy that starts all new instances before it stops any.
  const numbers = 2 * count;
  const instance = new InstanceNumber(broker, plan.queue, numbers);
  onAbort(stop, () => instance.release());
  let warned = false;

  async function prepareAll(): Promise<{ terms: Terms; priorities?: number[] }> {
    const terms = await own.declare();
    // The partitions dead-letter to it, wherever the listener parks.
    await broker.declarer.declareHelper(parking.fallback.queue, parking.fallback.routes);
    // The first alone, so that a higher count is refused before it has made any queue.
    await declarePartition(broker, plan, 0);
    const { serverVersion = '4' } = broker.consuming;
    if (Number.parseInt(serverVersion) >= 4) {
      stop.throwIfAborted();
      return { terms, priorities: prioritiesOf(await instance.get(), numbers, count) };
    }
    if (!warned) {
      reporter.say(
        'warn',
        `has failover but no balance: the broker's version is ${serverVersion}, and only RabbitMQ 4 spreads partitions over the instances.`,
      );
    }
    warned = true;
    return { terms };
  }

  // The feeds start together, and recover together after a lost connection.
  let preparing: ReturnType<typeof prepareAll> | undefined;
  const prepared = (): ReturnType<typeof prepareAll> =>
    (preparing ??= prepareAll().finally(() => (preparing = undefined)));

  const router: Feed = {
    prepare: async () => ({ ...(await prepared()).terms, priority: ROUTER_PRIORITY }),
    ended: () => own.ended(),
  };
  const partitions = Array.from({ length: count }, (_, index): Feed => ({
    async prepare() {
      const { terms, priorities } = await prepared();
      if (index > 0) await declarePartition(broker, plan, index);
      return {
        ...partitionTerms(plan, index, count),
        priority: (plan.options.priority ?? 0) * numbers + (priorities?.[index] ?? 0),
        hasOtherConsumer: !priorities && terms.hasOtherConsumer,
        attach: (consumer) => void handOverWhenPassedOver(consumer, state),
      };
    },
  }));
  return [router, ...partitions];
}
