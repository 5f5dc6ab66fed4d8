import type { BrokerState } from './broker-state.js';
import type { Broker } from '../../broker/broker.js';
import { DelayQueues } from '../../template/delay/delay-queues.js';
import { delayGroupOf } from '../../template/delay/delays.js';
import type { ListenerContainer } from '../../listener/container.js';
import { crashQueue, parkingQueue, retryQueue } from '../../retry/helper-queues.js';
import { distinctWaits } from '../../retry/policy.js';
import { retryOwners } from '../../support/helper-names.js';
import { partitionQueue } from '../../topology/partitions.js';
import type { Queue } from '../../topology/queue.js';
import type { Topology } from '../../topology/topology.js';

/** A queue that the app's messages pass through. */
export interface UsedQueue {
  name: string;
  /** `own`: the app names it. `delay`: a wait of delayed messages, which may be cut short without harm. */
  role: 'own' | 'helper' | 'delay';
  /** What it would be created as. */
  definition?: Queue;
  /** Whether the app may never need it. */
  unneeded?: boolean;
}

/** What an app expects of its broker. */
export interface Expectation {
  topology: Topology;
  /** The module's `declare` option. */
  declare: boolean;
  listenedTo: ReadonlySet<string>;
  queues: readonly UsedQueue[];
  acceptedPolicies: readonly string[];
}

const helper = (definition: Queue): UsedQueue => ({ name: definition.name, role: 'helper', definition });

/** What the app expects of one broker, which includes helper queues that it has not needed yet. */
export function expectationOf(
  broker: Broker,
  listeners: ListenerContainer[],
  state: BrokerState,
): Expectation {
  const { topology, options } = broker;
  const listenedTo = new Set(listeners.map(({ plan }) => plan.queue));
  const declared = topology.all().flatMap((it) => (it.kind === 'queue' ? it.name : []));
  const named = [...declared, ...listenedTo].flatMap((name): UsedQueue[] => {
    const definition = topology.queue(name);
    // Such a queue is meant to go with its messages.
    if (definition?.exclusive || definition?.autoDelete) return [];
    return [{ name, role: definition?.own ? 'helper' : 'own', definition }];
  });
  const planned = options.declare
    ? [...listeners.flatMap(plannedHelpers), ...delayQueues(broker, state)]
    : [];
  const queues = new Map<string, UsedQueue>();
  for (const it of [...named, ...planned]) if (!queues.has(it.name)) queues.set(it.name, it);
  // Messages may still wait in the helpers of an earlier version, or of a `RetryAfterError`.
  for (const name of state.queues.keys()) {
    if (!queues.has(name) && retryOwners(name).some((owner) => queues.has(owner)))
      queues.set(name, { name, role: 'helper' });
  }
  const { declare, acceptedPolicies } = options;
  return { topology, declare, acceptedPolicies, listenedTo, queues: [...queues.values()] };
}

function plannedHelpers({ plan, parking }: ListenerContainer): UsedQueue[] {
  const { queue, dueQueue, retry, crashGuard, definition, partitions = 0 } = plan;
  const waits = retry.mode === 'stateful' ? distinctWaits(retry, Infinity) : [];
  return [
    parking.fallback.queue,
    ...Array.from({ length: partitions }, (_, index) => partitionQueue(queue, index, partitions, definition)),
    ...waits.map((wait) => retryQueue(dueQueue?.name ?? queue, wait).queue),
    ...(dueQueue ? [dueQueue] : []),
    ...(crashGuard ? [crashQueue(queue)] : []),
  ].map(helper);
}

/** The app's own group, in case it delays a message one day, and the shared queues if there are any. */
function delayQueues({ options }: Broker, { queues }: BrokerState): UsedQueue[] {
  const group = delayGroupOf(options);
  return [...new Set([group, undefined])].flatMap((it) => {
    const { due, buckets } = new DelayQueues(it);
    const unneeded = !queues.has(due.name);
    if (unneeded && it !== group) return [];
    const waits = buckets.map(({ queue }): UsedQueue => ({ ...helper(queue), role: 'delay' }));
    return [helper(due), helper(parkingQueue(due.name).queue), ...waits].map((used) => ({
      ...used,
      unneeded,
    }));
  });
}
