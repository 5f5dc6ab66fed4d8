import type { Broker } from '../broker/broker.js';
import { bucketFor, enclose, MAX_DELAY } from '../delay/delayed-message.js';
import type { DelayMover } from '../delay/mover.js';
import { assertInteger, inWireForm } from '../message/encodable.js';
import type { AddressedMessage, ReturnedMessage } from '../message/message.js';
import { observe } from '../monitoring/events.js';
import type { SendCallback } from '../publishing/send.js';
import { invalidMessage, isRabbitError, messageOf, type RabbitError } from '../support/errors.js';
import { deferred } from '../support/maybe-promise.js';
import type { SendOptions } from './send-options.js';

/** Told the fate of each send. `ack` is true only if the broker stored and routed it. */
export type ConfirmCallback<Correlation = unknown> = (
  correlationData: Correlation,
  ack: boolean,
  cause: RabbitError | undefined,
) => unknown;

/** Told of each message that reached no queue, before the confirm callback. */
export type ReturnsCallback = (returned: ReturnedMessage) => unknown;

/** Takes composed messages to the broker: now or with a delay, under the caller's deadline and callbacks. */
export class Sender {
  onConfirm?: ConfirmCallback<never>;
  onReturn?: ReturnsCallback;

  constructor(
    private readonly broker: Broker,
    private readonly mover: DelayMover,
  ) {}

  /** Throws what can be known at once, without telling the callbacks. */
  transmit(message: AddressedMessage, options: SendOptions): Promise<void> {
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
    const { exchange, routingKey, properties, body } = inWireForm(message);
    if (!this.broker.options.declare)
      throw invalidMessage('A delay needs queues of its own, but declare is false.');
    if (properties.userId !== undefined)
      throw invalidMessage('A delayed message cannot have a userId: another user may move it on.');

    const { clock } = this.broker;
    const due = clock.now() + delay + (clock.exact ? 0 : 1);
    const envelope = {
      exchange,
      routingKey,
      properties,
      mandatory,
      due,
    };
    const bucket = bucketFor(delay);
    const send = (): Promise<void> =>
      new Promise((resolve, reject) =>
        this.publish(enclose(body, envelope, bucket), true, options, (error) =>
          error ? reject(error) : resolve(),
        ),
      );
    this.mover.ensureRunning();
    return this.broker.publisher.viaHelper(bucket, send).then(
      () => this.report(options, undefined),
      (error: RabbitError) => {
        this.report(options, error);
        throw error;
      },
    );
  }
}
