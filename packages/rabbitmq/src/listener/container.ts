import { explainRefusal, isLasting } from '../admin/refusals.js';
import type { Broker } from '../broker/broker.js';
import { ReplyCode, replyCodeOf } from '../connection/driver.js';
import { ListenerState } from '../delivery/listener-state.js';
import { Reporter } from '../delivery/reporter.js';
import type { Receive } from '../delivery/step.js';
import { Gate } from '../gate/gate.js';
import { Blockers } from '../retry/blockers.js';
import { returnDueRetries } from '../retry/due-retries.js';
import { returnRoute, waitingQueues } from '../retry/helper-queues.js';
import { Parking } from '../retry/parking.js';
import { sharedAbortController } from '../support/abort.js';
import { messageOf, RabbitError } from '../support/errors.js';
import { deferred, ignore, type Deferred } from '../support/maybe-promise.js';
import { backoff, FlapGuard, systemClock } from '../support/time.js';
import { CANCELLED, Consumer } from './consumer.js';
import { composePipeline, type PipelineParts } from './pipeline.js';
import type { ListenerPlan } from './plan.js';
import { supervise } from './supervision.js';

const STANDBY_INTERVAL = 500;
// A cancel comes before the deletion that caused it is over. Consuming the dying queue would close the connection.
const DELETION_TIME = 200;

interface Run {
  stop: AbortController;
  started: Deferred<void>;
}

/** Keeps one listener consuming from start to stop. Starting and recovering are one routine. */
export class ListenerContainer implements PipelineParts {
  readonly state: ListenerState;
  readonly reporter: Reporter;
  readonly gate: Gate;
  readonly parking: Parking;
  readonly blockers: Blockers;
  /** Composed at the first start, when the app's instrumentation is known. */
  private pipeline?: Receive;
  private run?: Run;
  /** The current consumer, and lost ones whose handlers are still running. */
  private readonly consumers = new Set<Consumer>();
  private stopped: Promise<void> = Promise.resolve();
  /** Whether the queue may have gone since the connection's topology was declared. */
  private mayBeDeleted = false;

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
    this.blockers = new Blockers(this.state);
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

  private async keepConsuming(run: Run): Promise<void> {
    const stop = run.stop.signal;
    const { broker, reporter } = this;
    const flaps = new FlapGuard();
    let announced = false;
    for (let failures = 0; ;) {
      await broker.changes.until(() => broker.canConsume, stop);
      if (stop.aborted) return;
      let pause = STANDBY_INTERVAL;
      try {
        const consumer = await this.consume(stop);
        if (announced && failures > 0 && consumer) reporter.say('log', 'is consuming again.');
        if (!announced && !stop.aborted) this.announce();
        announced = true;
        failures = 0;
        run.started.resolve();
        if (consumer) {
          flaps.up();
          await this.untilEnded(consumer, stop);
          pause = Math.max(flaps.down(), (await consumer.ended) === CANCELLED ? DELETION_TIME : 0);
        }
      } catch (cause) {
        if (stop.aborted) return;
        const error = explainRefusal(cause, `Queue "${this.plan.queue}" of ${this.plan.id}`);
        if (isLasting(error)) {
          run.started.reject(error);
          // Whoever asks later must not hear of a fault that has passed by then.
          run.started = deferred();
          run.started.promise.catch(ignore);
        }
        // The connection tells of its own outage, once for all listeners.
        if (broker.canConsume && ++failures === 1) reporter.say('error', `cannot consume: ${error.message}`);
        this.state.become('recovering', messageOf(error));
        pause = backoff(failures);
      }
      this.mayBeDeleted = broker.canConsume;
      if (pause > 0) await systemClock.sleep(pause, stop);
    }
  }

  private announce(): void {
    const { queue, endpoint } = this.plan;
    const validation = endpoint.validation ? ` Validation: ${endpoint.validation()}.` : '';
    this.reporter.say('log', `listens to "${queue}".${validation}`);
  }

  /** Nothing, if it has to stand by or was stopped meanwhile. */
  private async consume(stop: AbortSignal): Promise<Consumer | undefined> {
    const { broker, plan } = this;
    const rivals = await this.prepareQueues();
    if (stop.aborted) return undefined;
    if (rivals && plan.options.exclusive) return this.standBy();

    const channel = await broker.consuming.openChannel();
    if (stop.aborted) return void channel.close();
    const consumer = new Consumer(channel, {
      queue: broker.declarer.actualName(plan.queue),
      converter: plan.options.converter ?? broker.options.template.converter,
      plan,
      pipeline: (this.pipeline ??= composePipeline(this)),
      clock: broker.clock,
      stopping: stop,
      shutdownTimeout: broker.options.shutdownTimeout,
    });
    this.consumers.add(consumer);
    this.gate.serve(consumer);
    void consumer.writtenOff.then(() => this.consumers.delete(consumer));
    // The broker does not say which consumer of a single-active queue is the active one; a delivery does.
    let active = !rivals;
    consumer.onActive = () => {
      active = true;
      this.state.become('consuming');
    };
    try {
      if (plan.dueQueue) await this.returnDueRetries(consumer);
      await consumer.start();
    } catch (error) {
      void channel.close();
      const taken =
        replyCodeOf(error) === ReplyCode.accessRefused && messageOf(error).includes('exclusive use');
      if (!taken) throw error;
      return this.standBy();
    }
    if (stop.aborted) return undefined;
    if (active) this.state.become('consuming');
    else this.standBy();
    return consumer;
  }

  /** For as long as the consumer lasts. */
  private async returnDueRetries(consumer: Consumer): Promise<void> {
    const channel = await this.broker.consuming.openChannel();
    void consumer.ended.then(() => channel.close());
    const ended = (): void =>
      void (consumer.accepting && consumer.abandon('its due retries could not be read'));
    await returnDueRetries(
      channel,
      this.broker.listenerPublisher,
      this.plan.queue,
      this.broker.clock,
      this.state,
      ended,
    );
  }

  private standBy(): undefined {
    this.state.become('standing-by', 'another consumer has the queue');
  }

  /** Declares what the listener needs, and says whether a consumer that excludes it is there already. */
  private async prepareQueues(): Promise<boolean> {
    const { declarer, leases, topology, options } = this.broker;
    const { queue, definition, retry, dueQueue } = this.plan;
    if (!options.declare) return false;
    leases.keep([this.parking.fallback.queue.name, ...waitingQueues(this.plan)]);
    if (this.mayBeDeleted) await declarer.declare(topology.leadingTo(queue));
    this.mayBeDeleted = true;

    const single = this.plan.options.exclusive || definition?.singleActiveConsumer;
    // A misspelt name should fail before helper queues are named after it.
    const info =
      single || !definition
        ? await declarer.call(`Queue "${queue}" of ${this.plan.id}`, (it) =>
            it.checkQueue(declarer.actualName(queue)),
          )
        : undefined;
    const { fallback, hasDeadLetterRoute } = this.parking;
    await Promise.all([
      hasDeadLetterRoute || declarer.declareHelper(fallback.queue, fallback.routes),
      retry.mode === 'stateful' && declarer.declare(returnRoute(queue)),
      dueQueue && declarer.declare([dueQueue, ...returnRoute(dueQueue.name)]),
    ]);
    return !!single && !!info?.consumerCount;
  }

  private async untilEnded(consumer: Consumer, stop: AbortSignal): Promise<void> {
    const { broker, reporter } = this;
    if (await supervise(consumer, this)) {
      // It holds nothing, so a new channel costs nothing even if the queue was only quiet.
      await consumer.abandon('it was renewed');
      return;
    }
    const reason = await consumer.ended;
    if (stop.aborted) return;
    this.state.become('recovering', broker.whyUnavailable() ?? reason);
    if (broker.canConsume) reporter.say('warn', `is recovering: ${reason}.`);
  }
}
