import { replyTextOf, type DriverChannel, type QueueInfo } from '../connection/driver.js';
import { Delivery, type DeliverySource } from '../delivery/delivery.js';
import { RETURNED, type Outcome, type Receive } from '../delivery/step.js';
import type { MessageConverter } from '../message/converter.js';
import type { ReceivedMessage } from '../message/message.js';
import { onAbort, sharedAbortController } from '../support/abort.js';
import { Changes } from '../support/changes.js';
import { RabbitError } from '../support/errors.js';
import { deferred, ignore, isThenable } from '../support/maybe-promise.js';
import { endsWithin, type Clock } from '../support/time.js';
import { Acknowledger } from './acknowledger.js';
import type { ListenerPlan } from './plan/plan.js';

const CLOSE_TIMEOUT = 2000;
export const CANCELLED = 'the broker cancelled its consumer';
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
  /** Asked on the first delivery. All wait for the answer, and go back unless it is yes. */
  mayBegin?: () => Promise<boolean>;
}

/** What a container gives each of its consumers. */
export interface ConsumerSettings {
  queue: string;
  converter: MessageConverter;
  plan: ListenerPlan;
  pipeline: Receive;
  gate: { readonly queued: number };
  clock: Clock;
  stopping: AbortSignal;
  /** How long handlers may go on after a stop or a loss. */
  shutdownTimeout: number;
}

/** One consumer on one channel. Only this settles a listener's deliveries, and only on that channel. */
export class Consumer implements DeliverySource {
  accepting = true;
  timedOut = false;
  received = 0;
  settled = 0;
  readonly queue: string;
  readonly partition?: number;
  readonly prefetch: number;
  readonly converter: MessageConverter;
  readonly stopping: AbortSignal;
  private readonly close = sharedAbortController();
  private readonly loss = sharedAbortController();
  readonly closing: AbortSignal = this.close.signal;
  readonly lost: AbortSignal = this.loss.signal;
  private readonly end = deferred<string>();
  /** Resolves, with the reason, when no more deliveries will come. */
  readonly ended = this.end.promise;
  private readonly writeOff = deferred();
  readonly writtenOff = this.writeOff.promise;
  private pipeline: Receive;
  private readonly acknowledger: Acknowledger;
  private readonly changes = new Changes();
  private unfinished = 0;
  private cancelled?: Promise<void>;

  constructor(
    private readonly channel: DriverChannel,
    private readonly terms: ConsumerTerms,
    private readonly settings: ConsumerSettings,
  ) {
    ({
      queue: this.queue,
      converter: this.converter,
      stopping: this.stopping,
      pipeline: this.pipeline,
    } = settings);
    ({ partition: this.partition, prefetch: this.prefetch } = terms);
    this.acknowledger = new Acknowledger(channel, terms.prefetch, settings.clock);
    channel.onClose((refusal) => this.lose(refusal ? replyTextOf(refusal) : 'its channel was closed'));
    const stopWatching = onAbort(this.stopping, () => this.stopAccepting());
    void this.ended.then(async () => {
      stopWatching();
      await endsWithin(settings.shutdownTimeout, Promise.race([this.whenIdle(), this.writtenOff]));
      this.writeOff.resolve();
    });
  }

  async start(): Promise<void> {
    const { queue, prefetch, priority } = this.terms;
    const { exclusive } = this.settings.plan.options;
    await this.channel.consume(queue, { prefetch, exclusive, priority }, (message) => {
      // The broker may revive a consumer that it cancelled, which amqplib has forgotten. So the channel goes too.
      if (!message) void this.abandon(CANCELLED);
      else if (this.accepting) this.receive(message);
    });
  }

  get unsettled(): number {
    return this.received - this.settled;
  }

  /** Nothing if the channel has closed. */
  inspectQueue(): Promise<QueueInfo | undefined> {
    return this.channel.checkQueue(this.terms.queue).catch(() => undefined);
  }

  /** Resolves when every handler that this consumer started has ended. */
  private whenIdle(): Promise<void> {
    return this.changes.until(() => this.unfinished === 0);
  }

  expectSoon({ message }: Delivery): void {
    this.acknowledger.expectSoon(message.deliveryTag);
  }

  finishBeforeClose(work: Promise<unknown>): void {
    this.unfinished++;
    void work.finally(() => this.finishOne());
  }

  /** Lets running handlers finish in time, acks them, and closes. The rest go back to the queue. */
  async drain(): Promise<boolean> {
    this.stopAccepting();
    // A cancel would let a standby start on later messages while ours are still running.
    if (!this.settings.plan.ordered && this.partition === undefined)
      this.cancelled = this.channel.cancel().catch(ignore);
    const finished = await endsWithin(this.settings.shutdownTimeout, this.whenIdle());
    await this.abandon('the listener was stopped');
    this.writeOff.resolve();
    return finished;
  }

  /** Makes way for another consumer, once the running handlers have finished, however long they take. */
  async renew(): Promise<void> {
    this.stopAccepting();
    await Promise.race([this.whenIdle(), this.ended]);
    await this.abandon(RENEWED);
  }

  /** Closes the channel now, which hands back all that is unsettled. */
  async abandon(reason: string): Promise<void> {
    this.acknowledger.flush();
    this.lose(reason);
    await endsWithin(CLOSE_TIMEOUT, this.channel.close());
  }

  private receive(message: ReceivedMessage): void {
    if (this.received++ === 0) this.begin();
    const tag = message.deliveryTag;
    this.unfinished++;
    const outcome = this.pipeline(new Delivery(this, message));
    if (!isThenable(outcome)) return this.settle(tag, outcome);
    (outcome as Promise<Outcome>).then(
      (it) => this.settle(tag, it),
      // No step rejects. If one ever does, a new channel is better than a delivery that is held for ever.
      (error: Error) => {
        this.finishOne();
        void this.abandon(`a delivery could not be settled: ${error.message}`);
      },
    );
  }

  private begin(): void {
    const { onActive, mayBegin } = this.terms;
    onActive?.();
    if (!mayBegin) return;
    const allowed = mayBegin().catch(() => false);
    void allowed.then((yes) => (yes ? undefined : this.renew()));
    this.pipeline = async (it): Promise<Outcome> => ((await allowed) ? this.settings.pipeline(it) : RETURNED);
  }

  private settle(tag: number, outcome: Outcome): void {
    if (outcome.kind === 'done') this.acknowledger.ack(tag, this.unfinished - 1, this.settings.gate.queued);
    else if (outcome.kind === 'rejected') this.acknowledger.reject(tag, false);
    // Only once the cancel is through, or it would come straight back. Otherwise closing the channel returns it.
    else void this.cancelled?.then(() => this.acknowledger.reject(tag, true));
    this.settled++;
    this.finishOne();
  }

  private finishOne(): void {
    if (--this.unfinished === 0 && !this.accepting) this.changes.notify();
  }

  private stopAccepting(): void {
    this.accepting = false;
    this.close.abort(new RabbitError('CLOSED', 'The listener takes no more messages on this channel.'));
  }

  private lose(reason: string): void {
    // From RabbitMQ 4.3 the consumer timeout cancels the consumer, and leaves the channel open.
    if (!this.lost.aborted) this.timedOut = reason === CANCELLED || reason.includes('timed out');
    this.end.resolve(reason);
    // Before the signal, whose listeners ask what may still start.
    this.accepting = false;
    this.loss.abort(new RabbitError('CLOSED', `The delivery can no longer be acked: ${reason}.`));
    this.stopAccepting();
  }
}
