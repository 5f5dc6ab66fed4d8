import { listQueueNames } from '../../admin/queue-names.js';
import type { QueueInfo } from '../../connection/driver.js';
import type { Phase } from '../../delivery/listener-state.js';
import { REQUEUED, type Receive } from '../../delivery/step.js';
import { isRabbitError } from '../../support/errors.js';
import { HelperName } from '../../support/helper-names.js';
import { MAX_PARTITIONS } from '../../topology/partitions.js';
import type { Consumer } from '../consumer.js';
import type { QueueFeed } from '../subscription/queue-feed.js';
import type { Feed, Subscriber, Terms } from '../subscription/subscription.js';
import { partitionTerms } from './partitioned-feeds.js';

/** A partition's consumer never cancels while it holds messages, so one with no consumer has none unacked. */
const isInUse = (it?: QueueInfo): boolean => !!it && it.messageCount + it.consumerCount > 0;

/**
 * The queue of a listener without partitions, which may have had them, or has them in other instances. Their messages
 * are older than the queue's. So it leaves the queue alone while they are in use, and empties those that nobody consumes.
 */
export class UnpartitionedFeed implements Feed {
  private readonly leftovers = new Map<number, Consumer>();
  /** How many partitions there are, for as long as they are in use. */
  private count?: number;

  constructor(
    private readonly subscriber: Subscriber,
    private readonly own: QueueFeed,
    private readonly stop: AbortSignal,
  ) {}

  async prepare(): Promise<Terms | Phase> {
    const { plan, reporter } = this.subscriber;
    const partitions = await this.inspectPartitions();
    if (!partitions.some(isInUse)) {
      // More may have been made since they were counted.
      if (this.count !== undefined) {
        this.count = undefined;
        return this.prepare();
      }
      const terms = await this.own.prepare();
      if (partitions.length === 0 || !('queue' in terms)) return terms;
      return { ...terms, wrap: (pipeline, renew) => this.afterSecondCheck(pipeline, renew) };
    }
    if (this.count === undefined) {
      reporter.say(
        'log',
        `has no partitions, and consumes "${plan.queue}" once its partitions are empty and unused.`,
      );
    }
    this.count = partitions.length;
    await Promise.all(partitions.map((info, index) => this.empty(index, partitions.length, info)));
    return this.leftovers.size > 0
      ? { state: 'consuming' }
      : { state: 'standing-by', reason: 'instances with partitions have the queue' };
  }

  ended(): void {
    this.own.ended();
  }

  /** A router may have come in between. Only a delivery shows that none has the queue, so the first one checks again. */
  private afterSecondCheck(next: Receive, renew: () => void): Receive {
    let areUnused: Promise<boolean> | undefined;
    const check = async (): Promise<boolean> => {
      const unused = await this.inspectPartitions().then(
        (partitions) => !partitions.some(isInUse),
        () => false,
      );
      if (!unused) renew();
      return unused;
    };
    return async (delivery) => ((await (areUnused ??= check())) ? next(delivery) : REQUEUED);
  }

  private async empty(index: number, count: number, info?: QueueInfo): Promise<void> {
    const { leftovers, subscriber } = this;
    const running = leftovers.get(index);
    if (running) return !info?.messageCount && running.unsettled === 0 ? running.renew() : undefined;
    if (!info?.messageCount || info.consumerCount > 0) return;
    const consumer = await subscriber.consume(partitionTerms(subscriber.plan, index, count), this.stop);
    if (!consumer) return;
    leftovers.set(index, consumer);
    void consumer.ended.then(() => leftovers.delete(index));
  }

  private async inspectPartitions(): Promise<(QueueInfo | undefined)[]> {
    const { broker, plan } = this.subscriber;
    // The app's own queue may have a partition's name.
    if (broker.topology.queue(HelperName.partition(plan.queue, 0))?.own === false) return [];
    const inspect = (index: number): Promise<QueueInfo | undefined> =>
      broker.declarer.queueInfo(HelperName.partition(plan.queue, index)).catch((error: unknown) => {
        // A user who may not look at them has never had any.
        if (isRabbitError(error, 'ACCESS_REFUSED')) return undefined;
        throw error;
      });
    // The broker logs each check for a queue that does not exist.
    if (this.count) return Promise.all(Array.from({ length: this.count }, (_, index) => inspect(index)));
    const listed = await listQueueNames(broker, plan.queue);
    if (listed?.has(plan.queue) && !listed.has(HelperName.partition(plan.queue, 0))) return [];
    const found: QueueInfo[] = [];
    for (let info; found.length < MAX_PARTITIONS && (info = await inspect(found.length));) found.push(info);
    return found;
  }
}
