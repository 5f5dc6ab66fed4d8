import { explainRefusal, isLasting } from '../admin/refusals.js';
import type { Broker } from '../broker/broker.js';
import { ReplyCode, replyCodeOf } from '../connection/driver.js';
import { Reporter } from '../delivery/reporter.js';
import { returnRoute } from '../retry/helper-queues.js';
import { Parking } from '../retry/parking.js';
import { messageOf } from '../support/errors.js';
import { deferred, ignore, type Deferred } from '../support/maybe-promise.js';
import { backoff, endsWithin, FlapGuard, systemClock } from '../support/time.js';
import { CANCELLED, Consumer } from './consumer.js';
import { composePipeline } from './pipeline.js';
import type { ListenerPlan } from './plan.js';
import { untilStarved } from './starvation.js';

const STANDBY_INTERVAL = 500;
// A cancel comes before the deletion that caused it is over. Consuming the dying queue would close the connection.
const DELETION_TIME = 200;

interface Run {
  stop: AbortController;
  started: Deferred<void>;
}

/** Keeps one listener consuming from start to stop. Starting and recovering are one routine. */
export class ListenerContainer {
  readonly reporter: Reporter;
  readonly parking: Parking;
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
    this.reporter = new Reporter(
      { id: plan.id, queue: plan.queue, connection: broker.options.name },
      broker.events,
    );
    this.parking = new Parking(broker, plan.queue, plan.owner);
  }

  /** Resolves once it consumes or stands by. Rejects on a fault that will last, but keeps trying until stopped. */
  start(): Promise<void> {
    if (!this.run) {
      const run = (this.run = { stop: new AbortController(), started: deferred() });
      this.reporter.become('starting');
      void this.stopped.then(() => this.keepConsuming(run));
    }
    return this.run.started.promise;
  }

  stop(): Promise<void> {
    const timeout = this.broker.options.shutdownTimeout;
    const { run } = this;
    if (!run) return this.stopped;
    this.run = undefined;
    run.stop.abort();
    run.started.resolve();
    this.stopped = this.stopped.then(async () => {
      const finished = await Promise.all(Array.from(this.consumers, (consumer) => consumer.drain(timeout)));
      this.consumers.clear();
      if (finished.includes(false)) {
        this.reporter.say(
          'warn',
          `still had handlers running after ${timeout} ms. Their messages go back to the queue.`,
        );
      }
      if (!this.run) this.reporter.become('stopped');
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
          await this.outlive(consumer, stop);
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
        reporter.become('recovering', messageOf(error));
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
    const { broker, plan, reporter } = this;
    const rivals = await this.prepareQueues();
    if (stop.aborted) return undefined;
    if (rivals && plan.options.exclusive) return this.standBy();

    const channel = await broker.consuming.openChannel();
    if (stop.aborted) return void channel.close();
    const consumer = new Consumer(
      channel,
      broker.declarer.actualName(plan.queue),
      plan.options.converter ?? broker.options.template.converter,
      plan,
      composePipeline(plan, broker, this.parking, reporter),
      // Under a virtual clock, no wait may take real time.
      !broker.clock.hold,
    );
    this.consumers.add(consumer);
    void consumer.ended.then(() => consumer.whenIdle()).then(() => this.consumers.delete(consumer));
    // The broker does not say which consumer of a single-active queue is the active one; a delivery does.
    let active = !rivals;
    consumer.onActive = () => {
      active = true;
      reporter.become('consuming');
    };
    try {
      await consumer.start();
    } catch (error) {
      void channel.close();
      const taken =
        replyCodeOf(error) === ReplyCode.accessRefused && messageOf(error).includes('exclusive use');
      if (!taken) throw error;
      return this.standBy();
    }
    if (stop.aborted) return undefined;
    if (active) reporter.become('consuming');
    else this.standBy();
    return consumer;
  }

  private standBy(): undefined {
    this.reporter.become('standing-by', 'another consumer has the queue');
  }

  /** Declares what the listener needs, and says whether a consumer that excludes it is there already. */
  private async prepareQueues(): Promise<boolean> {
    const { declarer, topology, options } = this.broker;
    const { queue, definition, retry } = this.plan;
    if (!options.declare) return false;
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
    ]);
    return !!single && !!info?.consumerCount;
  }

  private async outlive(consumer: Consumer, stop: AbortSignal): Promise<void> {
    const { broker, plan, reporter } = this;
    const watched = plan.definition?.type !== 'classic' && !plan.options.exclusive && !broker.clock.hold;
    if (watched && (await untilStarved(consumer, plan, broker.options.declare))) {
      // It holds nothing, so a new channel costs nothing even if the queue was only quiet.
      await consumer.abandon('it was renewed');
      return;
    }
    const reason = await consumer.ended;
    if (stop.aborted) return;
    reporter.become('recovering', broker.whyUnavailable() ?? reason);
    if (broker.canConsume) reporter.say('warn', `is recovering: ${reason}.`);
    // The handler of a lost delivery may still be running, and one at a time must stay one at a time.
    if (plan.ordered || plan.concurrency === 1)
      await endsWithin(broker.options.shutdownTimeout, consumer.whenIdle());
  }
}
