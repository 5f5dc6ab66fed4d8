import type { BrokerState } from './broker-state.js';
import type { ListenerContainer } from '../../listener/container.js';
import { describeOtherCount } from '../../listener/partitions/declare.js';
import { HelperName } from '../../support/helper-names.js';
import type { TopologyDifference } from '../../topology/difference.js';
import { partitionCountIn } from '../../topology/partitions.js';

/** The listeners whose partitions exist in another number. */
export function otherPartitionCounts(
  listeners: ListenerContainer[],
  { queues }: BrokerState,
): TopologyDifference[] {
  return listeners.flatMap(({ plan }): TopologyDifference[] => {
    const first = plan.partitions && queues.get(HelperName.partition(plan.queue, 0));
    if (!first) return [];
    const found = partitionCountIn(first.arguments);
    if (found === plan.partitions) return [];
    return [
      { kind: 'arguments', severity: 'error', names: [plan.queue], message: describeOtherCount(plan, found) },
    ];
  });
}
