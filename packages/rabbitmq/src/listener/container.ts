import type { Broker } from '../broker/broker.js';
import { ListenerState, type Phase } from '../delivery/listener-state.js';
import { Reporter } from '../delivery/reporter.js';
import type { Receive } from '../delivery/step.js';
import { Gate } from '../delivery/gate/gate.js';
import { BlockingMessages } from '../retry/blocking-messages.js';
import { Parking } from '../retry/parking.js';
import { sharedAbortController } from '../support/abort.js';
import { RabbitError } from '../support/errors.js';
import { deferred, ignore, type Deferred } from '../support/maybe-promise.js';
import { Consumer } from './consumer.js';
import { partitionedFeeds } from './partitions/partitioned-feeds.js';
import { UnpartitionedFeed } from './partitions/unpartitioned-feed.js';
import { composePipeline } from './pipeline.js';
import type { ListenerPlan } from './plan/plan.js';
import { QueueFeed } from './subscription/queue-feed.js';
import {
  Subscription,
  type Feed,
  type Subscriber,
  type SubscriptionObserver,
  type Terms,
} from './subscription/subscription.js';

/** A listener is in the first of these phases that any of its subscriptions is in. */
const PHASES: Phase['state'][] = ['recovering', 'starting', 'consuming', 'standing-by'];

interface Run {
  stop: AbortController;
  started: Deferred<void>;
}

/** One listener from start to stop. All its consumers share one gate, one pipeline and one state. */
export class ListenerContainer implements Subscriber {
  readonly state: ListenerState;
  readonly reporter: Reporter;
  readonly gate: Gate;
  readonly parking: Parking;
  readonly blockingMessages: BlockingMessages;
  /** Composed at the first start, when the app's instrumentation is known. */
  private pipeline?: Receive;
  private run?: Run;
  /** The current consumers, and lost ones whose handlers are still running. */
  private readonly consumers = new Set<Consumer>();
  private stopped: Promise<void> = Promise.resolve();
  private readonly queueFeed = new QueueFeed(this);

  constructor(
    readonly plan: ListenerPlan,
    readonly broker: Broker,
  ) {
    const name = { id: plan.id, queue: plan.queue, connection: broker.options.name };
    const { concurrency, circuitBreaker, options } = plan;
    this.reporter = new Reporter(name, broker.events);
    this.state = new ListenerState(name, (status, before) => this.reporter.changed(status, before));
    this.gate = new Gate(
      { concurrency, circuitBreaker, batch: options.batch, rateLimit: options.rateLimit },
      this.state,
      broker.clock,
    );
    this.parking = new Parking(broker, plan.queue, plan.processors, plan.owner);
    this.blockingMessages = new BlockingMessages(this.state);
  }

  /** Resolves once it consumes or stands by. Rejects on a fault that will last, but keeps trying until stopped. */
  start(): Promise<void> {
    if (!this.run) {
      const run = (this.run = { stop: sharedAbortController(), started: deferred() });
      this.state.become('starting');
      void this.stopped.then(() => this.keepConsuming(run));
    }
    return this.run.started.promise;
  }

  stop(): Promise<void> {
    const { run } = this;
    if (!run) return this.stopped;
    this.run = undefined;
    run.stop.abort(new RabbitError('CLOSED', `The listener ${this.plan.id} is stopping.`));
    run.started.resolve();
    this.stopped = this.stopped.then(async () => {
      const finished = await Promise.all(Array.from(this.consumers, (consumer) => consumer.drain()));
      this.consumers.clear();
      if (finished.includes(false)) {
        this.reporter.say(
          'warn',
          `still had handlers running after ${this.broker.options.shutdownTimeout} ms. Their messages go back to the queue.`,
        );
      }
      if (!this.run) this.state.become('stopped');
    });
    return this.stopped;
  }

  async consume(terms: Terms, stop: AbortSignal): Promise<Consumer | undefined> {
    const { broker, plan } = this;
    const channel = await broker.consuming.openChannel();
    if (stop.aborted) return void channel.close();
    const pipeline = (this.pipeline ??= composePipeline(this));
    const consumer: Consumer = new Consumer(channel, terms, {
      queue: broker.declarer.actualName(plan.queue),
      converter: plan.options.converter ?? broker.options.template.converter,
      plan,
      pipeline: terms.wrap?.(pipeline, () => void consumer.renew()) ?? pipeline,
      gate: this.gate,
      clock: broker.clock,
      stopping: stop,
      shutdownTimeout: broker.options.shutdownTimeout,
    });
    this.consumers.add(consumer);
    this.gate.serve(consumer);
    void consumer.graceEnded.then(() => this.consumers.delete(consumer));
    try {
      await terms.attach?.(consumer);
      await consumer.start();
      return consumer;
    } catch (error) {
      void channel.close();
      throw error;
    }
  }

  private keepConsuming(run: Run): void {
    const stop = run.stop.signal;
    let announced = false;
    let said: { from: Subscription; text: string } | undefined;
    const observer: SubscriptionObserver = {
      changed: () => {
        const phases = PHASES.flatMap((it) => subscriptions.find(({ phase }) => phase.state === it) ?? []);
        const { state, reason } = (phases[0] as Subscription).phase;
        this.state.become(state, reason);
        if (state === 'recovering' || state === 'starting') return;
        if (!announced) this.announce();
        announced = true;
        run.started.resolve();
      },
      refused: (error) => {
        run.started.reject(error);
        // Whoever asks later must not hear of a fault that has passed by then.
        run.started = deferred();
        run.started.promise.catch(ignore);
      },
      say: (from, level, text) => {
        // One fault may strike them all.
        if (said?.text === text && said.from !== from) return;
        said = { from, text };
        this.reporter.say(level, text);
      },
    };
    const subscriptions = this.feeds(stop).map((feed) => new Subscription(this, feed, stop, observer));
    for (const subscription of subscriptions) void subscription.keepConsuming();
  }

  private feeds(stop: AbortSignal): Feed[] {
    const { plan, queueFeed } = this;
    if (plan.partitions) return partitionedFeeds(this, queueFeed, plan.partitions, stop);
    return [plan.mayHavePartitions ? new UnpartitionedFeed(this, queueFeed, stop) : queueFeed];
  }

  private announce(): void {
    const { queue, endpoint, partitions, singleConsumer, ordered, options } = this.plan;
    const validation = endpoint.validation ? ` Validation: ${endpoint.validation()}.` : '';
    this.reporter.say(
      'log',
      `listens to "${queue}"${partitions ? ` in ${partitions} partitions` : ''}.${validation}`,
    );
    if (!singleConsumer || ordered || options.ordered === false) return;
    this.reporter.say(
      'warn',
      'keeps no order, because it sets concurrency. Set ordered: { key } to keep order for each key, or ordered: false if order does not matter.',
    );
  }
}
