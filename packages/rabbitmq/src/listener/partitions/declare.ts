import { findArguments } from '../../admin/declared-queues.js';
import { differenceOf } from '../../admin/refusals.js';
import type { Broker } from '../../broker/broker.js';
import { RabbitError } from '../../support/errors.js';
import { partitionCountIn, partitionQueue } from '../../topology/partitions.js';
import type { ListenerPlan } from '../plan/plan.js';

const remedy = (queue: string): string =>
  `first deploy the listener without partitions, which empties them, and then delete the queues "${queue}.partition.<n>".`;

/** Rejects, with the remedy, if the partition was made for another count or another length limit. */
export async function declarePartition(broker: Broker, plan: ListenerPlan, index: number): Promise<void> {
  const { queue, partitions = 0, definition } = plan;
  const partition = partitionQueue(queue, index, partitions, definition);
  try {
    await broker.declarer.declare([partition]);
  } catch (error) {
    const { cause } = error as Error;
    const { argument } = differenceOf(cause) ?? {};
    if (!argument) throw error;
    // A refusal names only the first difference, which may be the partition's share of a length limit.
    const actual = await findArguments(partition, async (it) => {
      await broker.declarer.call(`Queue "${it.name}"`, (channel) => channel.declareQueue(it.name, it));
    });
    const found = partitionCountIn(actual);
    const message =
      found === partitions
        ? `The partitions of "${queue}" were made for another ${argument} than the listener ${plan.id} declares. To change it, ${remedy(queue)}`
        : describeOtherCount(plan, found);
    throw new RabbitError('TOPOLOGY_MISMATCH', message, { cause });
  }
}

export function describeOtherCount({ id, queue, partitions }: ListenerPlan, found?: number): string {
  return (
    `The listener ${id} has ${partitions} partitions, but "${queue}" has ${found ?? 'another number'}, and a change would reorder its messages. ` +
    `Keep that number. To change it, ${remedy(queue)}`
  );
}
