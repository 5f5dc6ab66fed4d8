import type { Broker } from '../broker/broker.js';
import { DelayedSender } from './delay/delayed-sender.js';
import type { Delays } from './delay/delays.js';
import type { AddressedMessage, ReturnedMessage } from '../message/message.js';
import { observe } from '../monitoring/events.js';
import { invalidMessage, isRabbitError, messageOf, type RabbitError } from '../support/errors.js';
import { deferred } from '../support/maybe-promise.js';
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

export type Transmitter = Pick<Sender, 'transmit'>;

/** Takes composed messages to the broker: now, with a delay or through the outbox, under the caller's deadline and callbacks. */
export class Sender {
  onConfirm?: ConfirmCallback<never>;
  onReturn?: ReturnsCallback;
  private readonly delayed: DelayedSender;

  constructor(
    private readonly broker: Broker,
    delays: Delays,
  ) {
    this.delayed = new DelayedSender(broker, delays);
  }

  /** Throws what can be known at once, without telling the callbacks. */
  transmit(message: AddressedMessage, options: SendOptions): Promise<void> {
    if (options.transaction) return new OutboxWriter(this.broker, options).write(message);
    const mandatory = options.mandatory ?? this.broker.options.template.mandatory;
    if (options.delay !== undefined && options.delay !== 0)
      return this.transmitLater(message, mandatory, options);
    const { promise, resolve, reject } = deferred();
    const terms = { purpose: 'send', mandatory, timeout: options.timeout, signal: options.signal } as const;
    this.broker.publisher.publish(message, terms, (error, { returned }) => {
      this.report(options, error, returned);
      if (error) reject(error);
      else resolve();
    });
    return promise;
  }

  /** What transmits a send that has to wait first. It stays in the transaction that is open now. */
  forLater(options: SendOptions): Transmitter {
    if (!options.transaction || !this.broker.options.outbox) return this;
    const writer = new OutboxWriter(this.broker, options);
    writer.begin();
    return writer;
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

  private transmitLater(message: AddressedMessage, mandatory: boolean, options: SendOptions): Promise<void> {
    return this.delayed.send(message, mandatory, options).then(
      () => this.report(options, undefined),
      (error: RabbitError) => {
        this.report(options, error);
        throw error;
      },
    );
  }
}
