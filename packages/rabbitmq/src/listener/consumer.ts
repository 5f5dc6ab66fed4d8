import type { DriverChannel, QueueInfo } from '../connection/driver.js';
import { ignore } from '../support/maybe-promise.js';
import { endsWithin } from '../support/time.js';
import { CANCELLED, ChannelSource, type SourceSettings } from './channel-source.js';
import type { ListenerPlan } from './plan/plan.js';

export const RENEWED = 'it was renewed';

/** What one consumer consumes, and how. */
export interface ConsumerTerms {
  /** The name on the broker of the listener's queue, or of one of its partitions. */
  queue: string;
  partition?: number;
  prefetch: number;
  priority?: number;
  /** Called on the first delivery. */
  onActive?: () => void;
}

/** What a container gives each of its consumers. */
export interface ConsumerSettings extends SourceSettings {
  plan: ListenerPlan;
}

/** One consumer on one channel. */
export class Consumer extends ChannelSource {
  readonly partition?: number;
  readonly prefetch: number;

  constructor(
    channel: DriverChannel,
    private readonly terms: ConsumerTerms,
    protected override readonly settings: ConsumerSettings,
  ) {
    super(channel, terms.prefetch, settings);
    ({ partition: this.partition, prefetch: this.prefetch } = terms);
  }

  async start(): Promise<void> {
    const { queue, prefetch, priority } = this.terms;
    const { exclusive } = this.settings.plan.options;
    await this.channel.consume(queue, { prefetch, exclusive, priority }, (message) => {
      // The broker may revive a consumer that it cancelled, which amqplib has forgotten. So the channel goes too.
      if (!message) void this.abandon(CANCELLED);
      else if (this.accepting) {
        if (this.received === 0) this.terms.onActive?.();
        void this.receive(message);
      }
    });
  }

  /** Nothing if the channel has closed. */
  inspectQueue(): Promise<QueueInfo | undefined> {
    return this.channel.checkQueue(this.terms.queue).catch(() => undefined);
  }

  /** Lets running handlers finish in time, acks them, and closes. The rest go back to the queue. */
  async drain(): Promise<boolean> {
    this.stopAccepting();
    // A cancel would let a standby start on later messages while ours are still running.
    if (!this.settings.plan.ordered && this.partition === undefined)
      this.mayRequeue = this.channel.cancel().catch(ignore);
    const finished = await endsWithin(this.settings.shutdownTimeout, this.whenIdle());
    await this.abandon('the listener was stopped');
    this.grace.resolve();
    return finished;
  }

  /** Makes way for another consumer, once the running handlers have finished, however long they take. */
  async renew(): Promise<void> {
    this.stopAccepting();
    await Promise.race([this.whenIdle(), this.ended]);
    await this.abandon(RENEWED);
  }
}
