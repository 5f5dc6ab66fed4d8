import { explainRefusal, isLasting } from '../../admin/refusals.js';
import { isInExclusiveUse } from '../../connection/driver.js';
import type { Phase } from '../../delivery/listener-state.js';
import type { Receive } from '../../delivery/step.js';
import { messageOf, type RabbitError } from '../../support/errors.js';
import type { LogLevel } from '../../support/log.js';
import type { MaybePromise } from '../../support/maybe-promise.js';
import { backoff, FlapGuard, systemClock } from '../../support/time.js';
import { CANCELLED } from '../channel-source.js';
import { RENEWED, type Consumer, type ConsumerTerms } from '../consumer.js';
import type { PipelineParts } from '../pipeline.js';
import { supervise } from './supervision.js';

const STANDBY_INTERVAL = 500;
// A cancel comes before the deletion that caused it is over. Consuming the dying queue would close the connection.
const DELETION_TIME = 200;

export const STANDING_BY: Phase = { state: 'standing-by', reason: 'another consumer has the queue' };

/** How to consume a queue on the broker. */
export interface Terms extends ConsumerTerms {
  /** Whether a consumer that excludes this one is there already. */
  hasOtherConsumer?: boolean;
  /** Wraps the pipeline for this consumer alone. `renew` replaces the consumer. */
  wrap?(pipeline: Receive, renew: () => void): Receive;
  /** Starts what is to last as long as the consumer. */
  attach?(consumer: Consumer): MaybePromise<void>;
}

/** A queue on the broker that a listener gets messages from. */
export interface Feed {
  /** Declares what consuming it needs. With a phase in place of terms, it is asked again shortly. */
  prepare(): Promise<Terms | Phase>;
  /** Told whenever a try at consuming it is over. */
  ended?(): void;
}

/** The listener that a subscription consumes for. */
export interface Subscriber extends PipelineParts {
  /** Nothing, if it was stopped meanwhile. */
  consume(terms: Terms, stop: AbortSignal): Promise<Consumer | undefined>;
}

/** What a subscription reports. */
export interface SubscriptionObserver {
  changed(): void;
  /** With a fault that will last. */
  refused(error: RabbitError): void;
  say(from: Subscription, level: LogLevel, text: string): void;
}

/** Keeps one feed consumed until `stop`. Starting and recovering are one routine. */
export class Subscription {
  phase: Phase = { state: 'starting' };

  constructor(
    private readonly subscriber: Subscriber,
    private readonly feed: Feed,
    private readonly stop: AbortSignal,
    private readonly observer: SubscriptionObserver,
  ) {}

  async keepConsuming(): Promise<void> {
    const { stop, observer } = this;
    const { broker, plan } = this.subscriber;
    const flaps = new FlapGuard();
    let hasStarted = false;
    for (let failures = 0; ;) {
      await broker.changes.until(() => broker.canConsume, stop);
      if (stop.aborted) return;
      let pause = STANDBY_INTERVAL;
      try {
        const consumer = await this.consume();
        if (hasStarted && failures > 0 && consumer) observer.say(this, 'log', 'is consuming again.');
        hasStarted = true;
        failures = 0;
        if (consumer) {
          flaps.up();
          await this.untilEnded(consumer);
          pause = Math.max(flaps.down(), (await consumer.ended) === CANCELLED ? DELETION_TIME : 0);
        }
      } catch (cause) {
        if (stop.aborted) return;
        const error = explainRefusal(cause, `Queue "${plan.queue}" of ${plan.id}`);
        if (isLasting(error)) observer.refused(error);
        // The connection tells of its own outage, once for all listeners.
        if (broker.canConsume && ++failures === 1)
          observer.say(this, 'error', `cannot consume: ${error.message}`);
        this.become({ state: 'recovering', reason: messageOf(error) });
        pause = backoff(failures);
      }
      this.feed.ended?.();
      if (pause > 0) await systemClock.sleep(pause, stop);
    }
  }

  private become(phase: Phase): undefined {
    this.phase = phase;
    if (!this.stop.aborted) this.observer.changed();
  }

  /** Nothing, if it has to stand by or was stopped meanwhile. */
  private async consume(): Promise<Consumer | undefined> {
    const { stop } = this;
    const terms = await this.feed.prepare();
    if (stop.aborted) return undefined;
    if ('state' in terms) return this.become(terms);

    // The broker does not say which consumer of a single-active queue is the active one; a delivery does.
    let active = !terms.hasOtherConsumer;
    const onActive = (): void => {
      active = true;
      this.become({ state: 'consuming' });
    };
    try {
      const consumer = await this.subscriber.consume({ ...terms, onActive }, stop);
      if (stop.aborted) return undefined;
      this.become(active ? { state: 'consuming' } : STANDING_BY);
      return consumer;
    } catch (error) {
      if (!isInExclusiveUse(error)) throw error;
      return this.become(STANDING_BY);
    }
  }

  private async untilEnded(consumer: Consumer): Promise<void> {
    const { broker } = this.subscriber;
    await supervise(consumer, this.subscriber);
    const reason = await consumer.ended;
    if (this.stop.aborted || reason === RENEWED) return;
    this.become({ state: 'recovering', reason: broker.whyUnavailable() ?? reason });
    if (broker.canConsume) this.observer.say(this, 'warn', `is recovering: ${reason}.`);
  }
}
