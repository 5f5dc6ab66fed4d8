import type { Phase } from '../../delivery/listener-state.js';
import { returnDueRetries } from '../../retry/due-retries.js';
import { returnRoute, waitingQueues } from '../../retry/helper-queues.js';
import type { Consumer } from '../consumer.js';
import type { PipelineParts } from '../pipeline.js';
import { STANDING_BY, type Feed, type Terms } from './subscription.js';

/** The listener's own queue. */
export class QueueFeed implements Feed {
  /** Whether the queue may have gone since the connection's topology was declared. */
  private mayBeDeleted = false;

  constructor(private readonly parts: PipelineParts) {}

  async prepare(): Promise<Terms | Phase> {
    const terms = await this.declare();
    return terms.hasOtherConsumer && this.parts.plan.options.exclusive ? STANDING_BY : terms;
  }

  ended(): void {
    this.mayBeDeleted = this.parts.broker.canConsume;
  }

  /** Declares what the listener needs. */
  async declare(): Promise<Terms> {
    const { broker, plan } = this.parts;
    const hasOtherConsumer = broker.options.declare && (await this.declareQueues());
    return {
      queue: broker.declarer.actualName(plan.queue),
      prefetch: plan.prefetch,
      priority: plan.options.priority,
      hasOtherConsumer,
      attach: plan.dueQueue && ((consumer): Promise<void> => this.returnDueRetries(consumer)),
    };
  }

  /** Says whether a consumer that excludes this one is there already. */
  private async declareQueues(): Promise<boolean> {
    const { broker, plan, parking } = this.parts;
    const { declarer, renewal, topology } = broker;
    const { queue, definition, retry, dueQueue, singleConsumer } = plan;
    // Asking about a temporary queue would keep it from expiring. Such a queue has no retry queues.
    const owner = retry.mode === 'stateful' ? queue : undefined;
    renewal.watch([parking.fallback.queue.name, ...waitingQueues(plan)], owner);
    if (this.mayBeDeleted) await declarer.declare(topology.leadingTo(queue));
    this.mayBeDeleted = true;

    // A misspelt name should fail before helper queues are named after it.
    const info =
      singleConsumer || !definition
        ? await declarer.call(`Queue "${queue}" of ${plan.id}`, (it) =>
            it.checkQueue(declarer.actualName(queue)),
          )
        : undefined;
    const { fallback, hasDeadLetterRoute } = parking;
    await Promise.all([
      hasDeadLetterRoute || declarer.declareHelper(fallback.queue, fallback.routes),
      retry.mode === 'stateful' && declarer.declare(returnRoute(queue)),
      dueQueue && declarer.declare([dueQueue, ...returnRoute(dueQueue.name)]),
    ]);
    return singleConsumer && !!info?.consumerCount;
  }

  /** For as long as the consumer lasts. */
  private async returnDueRetries(consumer: Consumer): Promise<void> {
    const { broker, plan, state } = this.parts;
    const channel = await broker.consuming.openChannel();
    void consumer.ended.then(() => channel.close());
    const ended = (): void =>
      void (consumer.accepting && consumer.abandon('its due retries could not be read'));
    await returnDueRetries(channel, broker.listenerPublisher, plan.queue, broker.clock, state, ended);
  }
}
