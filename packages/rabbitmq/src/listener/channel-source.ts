import { replyTextOf, type DriverChannel } from '../connection/driver.js';
import { Delivery, type DeliverySource } from '../delivery/delivery.js';
import type { Outcome, Receive } from '../delivery/step.js';
import type { MessageConverter } from '../message/converter.js';
import type { ReceivedMessage } from '../message/message.js';
import { onAbort, sharedAbortController } from '../support/abort.js';
import { Changes } from '../support/changes.js';
import { RabbitError } from '../support/errors.js';
import { deferred, isThenable, type MaybePromise } from '../support/maybe-promise.js';
import { endsWithin, type Clock } from '../support/time.js';
import { Acknowledger } from './acknowledger.js';

const CLOSE_TIMEOUT = 2000;
export const CANCELLED = 'the broker cancelled its consumer';

export interface SourceSettings {
  queue: string;
  converter: MessageConverter;
  pipeline: Receive;
  gate?: { readonly queued: number };
  clock: Clock;
  stopping: AbortSignal;
  /** How long handlers may go on after a stop or a loss. */
  shutdownTimeout: number;
}

/** Passes a channel's messages to a pipeline. Only this settles a delivery, and only on the channel that brought it. */
export abstract class ChannelSource implements DeliverySource {
  accepting = true;
  timedOut = false;
  received = 0;
  settled = 0;
  readonly queue: string;
  readonly converter: MessageConverter;
  readonly stopping: AbortSignal;
  private readonly close = sharedAbortController();
  private readonly loss = sharedAbortController();
  readonly closing: AbortSignal = this.close.signal;
  readonly lost: AbortSignal = this.loss.signal;
  private readonly end = deferred<string>();
  /** Resolves, with the reason, when no more deliveries will come. */
  readonly ended = this.end.promise;
  protected readonly grace = deferred();
  readonly graceEnded = this.grace.promise;
  private readonly pipeline: Receive;
  /** Resolves once a requeued message would not come straight back. Without it, closing the channel requeues. */
  protected mayRequeue?: Promise<void>;
  private readonly acknowledger: Acknowledger;
  private readonly changes = new Changes();
  private readonly subscriptions: (() => void)[];
  private unfinished = 0;

  constructor(
    protected readonly channel: DriverChannel,
    prefetch: number,
    protected readonly settings: SourceSettings,
  ) {
    ({
      queue: this.queue,
      converter: this.converter,
      stopping: this.stopping,
      pipeline: this.pipeline,
    } = settings);
    this.acknowledger = new Acknowledger(channel, prefetch, settings.clock);
    this.subscriptions = [
      channel.onClose((refusal) => this.lose(refusal ? replyTextOf(refusal) : 'its channel was closed')),
      onAbort(this.stopping, () => this.stopAccepting()),
    ];
    void this.ended.then(async () => {
      this.unsubscribe();
      await endsWithin(settings.shutdownTimeout, Promise.race([this.whenIdle(), this.graceEnded]));
      this.grace.resolve();
    });
  }

  get unsettled(): number {
    return this.received - this.settled;
  }

  /** Resolves when every handler that this source started has ended. */
  protected whenIdle(): Promise<void> {
    return this.changes.until(() => this.unfinished === 0);
  }

  expectSoon({ message }: Delivery): void {
    this.acknowledger.expectSoon(message.deliveryTag);
  }

  finishBeforeClose(work: Promise<unknown>): void {
    this.unfinished++;
    void work.finally(() => this.finishOne());
  }

  /** Closes the channel now, which hands back all that is unsettled. */
  async abandon(reason: string): Promise<void> {
    this.acknowledger.flush();
    this.lose(reason);
    await endsWithin(CLOSE_TIMEOUT, this.channel.close());
  }

  /** Sends the acks that wait, and leaves the channel open for another source. */
  protected detach(): void {
    this.acknowledger.flush();
    this.unsubscribe();
  }

  /** Ends once the message is settled. */
  protected receive(message: ReceivedMessage): MaybePromise<void> {
    const tag = message.deliveryTag;
    this.received++;
    this.unfinished++;
    const outcome = this.pipeline(new Delivery(this, message));
    if (!isThenable(outcome)) return this.settle(tag, outcome);
    return (outcome as Promise<Outcome>).then(
      (it) => this.settle(tag, it),
      // No step rejects. If one ever does, a new channel is better than a delivery that is held for ever.
      (error: Error) => {
        this.finishOne();
        void this.abandon(`a delivery could not be settled: ${error.message}`);
      },
    );
  }

  private unsubscribe(): void {
    for (const stop of this.subscriptions) stop();
  }

  private settle(tag: number, outcome: Outcome): void {
    if (outcome.kind === 'done') this.acknowledger.ack(tag, this.unfinished - 1, this.settings.gate?.queued);
    else if (outcome.kind === 'rejected') this.acknowledger.reject(tag, false);
    else void this.mayRequeue?.then(() => this.acknowledger.reject(tag, true));
    this.settled++;
    this.finishOne();
  }

  private finishOne(): void {
    if (--this.unfinished === 0 && !this.accepting) this.changes.notify();
  }

  protected stopAccepting(): void {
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
