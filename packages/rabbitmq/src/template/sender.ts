import { viaHelper } from '../admin/helper-queue.js';
import type { Broker } from '../broker/broker.js';
import { MAX_DELAY } from './delay/delay-queues.js';
import type { Delays, Enclosed } from './delay/delays.js';
import { HeldSends } from './delay/held-sends.js';
import { assertInteger, inWireForm } from '../message/encodable.js';
import type { AddressedMessage, ReturnedMessage } from '../message/message.js';
import { observe } from '../monitoring/events.js';
import type { SendCallback } from '../publishing/send.js';
import { invalidMessage, isRabbitError, messageOf, type RabbitError } from '../support/errors.js';
import { deferred, ignore } from '../support/maybe-promise.js';
import { OutboxWriter } from './outbox-writer.js';
import type { SendOptions } from './send-options.js';

/** Told the fate of each send. `ack` is true only if the broker stored and routed it. */
export type ConfirmCallback<Correlation = unknown> = (
  correlationData: Correlation,
  ack: boolean,
  cause: RabbitError | undefined,
) => unknown;

/** Told of each message that reached no queue, before the confirm callback. */
export type ReturnsCallback = (returned: ReturnedMessage) => unknown;

/** Takes composed messages to the broker: now, with a delay or through the outbox, under the caller's deadline and callbacks. */
export class Sender {
  onConfirm?: ConfirmCallback<never>;
  onReturn?: ReturnsCallback;
  private readonly held: HeldSends;

  constructor(
    private readonly broker: Broker,
    private readonly delays: Delays,
  ) {
    this.held = new HeldSends(broker);
  }

  /** Throws what can be known at once, without telling the callbacks. */
  transmit(message: AddressedMessage, options: SendOptions): Promise<void> {
    if (options.transaction) return new OutboxWriter(this.broker, options).write(message);
    const mandatory = options.mandatory ?? this.broker.options.template.mandatory;
    if (options.delay !== undefined && options.delay !== 0)
      return this.transmitLater(message, mandatory, options);
    const { promise, resolve, reject } = deferred();
    this.publish(message, mandatory, options, (error, { returned }) => {
      this.report(options, error, returned);
      if (error) reject(error);
      else resolve();
    });
    return promise;
  }

  /** Tells the callbacks of a send that failed before it was queued, and returns its error. */
  refuse(options: SendOptions, cause: unknown): RabbitError {
    const error = isRabbitError(cause)
      ? cause
      : invalidMessage(`The message could not be made: ${messageOf(cause)}`, cause);
    this.report(options, error);
    return error;
  }

  report(options: SendOptions, error: RabbitError | undefined, returned?: ReturnedMessage): void {
    // The callbacks tell what the broker did, and another instance may be the one to relay this message.
    if (options.transaction) return;
    const { onConfirm, onReturn, broker } = this;
    if (returned && onReturn) void observe(() => onReturn(returned), 'The returns callback', broker.log);
    if (onConfirm) {
      void observe(
        () => onConfirm(options.correlationData as never, !error, error),
        'The confirm callback',
        broker.log,
      );
    }
  }

  private publish(
    message: AddressedMessage,
    mandatory: boolean,
    options: SendOptions,
    done: SendCallback,
  ): void {
    const { timeout, signal } = options;
    this.broker.publisher.publish(message, { purpose: 'send', mandatory, timeout, signal }, done);
  }

  private transmitLater(message: AddressedMessage, mandatory: boolean, options: SendOptions): Promise<void> {
    const delay = Math.ceil(options.delay as number);
    assertInteger('delay', delay, MAX_DELAY);
    message = inWireForm(message);
    if (!this.broker.options.declare)
      throw invalidMessage('A delay needs queues of its own, but declare is false.');
    if (message.properties.userId !== undefined)
      throw invalidMessage('A delayed message cannot have a userId: another user may move it on.');

    const { clock, sendClock, declarer } = this.broker;
    const due = clock.timeIn(delay);
    const { timeout, signal } = options;
    const calledAt = sendClock.now();
    const prepare = async (): Promise<Enclosed> => {
      const enclosed = await this.delays.prepare(message, delay, { due, mandatory });
      // Now, while a closing app waits for the send. A queue that cannot be declared may still take it.
      await declarer.declareHelper(enclosed.bucket.queue, enclosed.bucket.routes).catch(ignore);
      return enclosed;
    };
    const store = (enclosed: Enclosed): Promise<void> =>
      viaHelper(this.broker, enclosed.bucket, () => {
        const { promise, resolve, reject } = deferred();
        const left = timeout && Math.max(1, Math.ceil(timeout - (sendClock.now() - calledAt)));
        this.publish(enclosed.message, true, { signal, timeout: left }, (error) =>
          error ? reject(error) : resolve(),
        );
        return promise;
      });
    const terms = { purpose: 'send', mandatory, timeout, signal } as const;
    return this.held.hold(message, terms, prepare, store).then(
      () => this.report(options, undefined),
      (error: RabbitError) => {
        this.report(options, error);
        throw error;
      },
    );
  }
}
