import { assertAllSet, markUnfinished, type Arguments } from './declarable.js';
import type { Exchange } from './exchange.js';
import { AnonymousQueue, Queue, type QueueOptions } from './queue.js';

/** Builds a `Queue` with Spring's method names. Each call returns a new builder. See `QueueOptions`. */
export class QueueBuilder {
  private constructor(
    private readonly make: (options: QueueOptions) => Queue,
    private readonly options: QueueOptions,
  ) {
    markUnfinished(this);
  }

  static durable(name: string): QueueBuilder {
    return new QueueBuilder((options) => new Queue(name, options), { durable: true });
  }

  /** Must also be `exclusive()`. Without a name, it builds an `AnonymousQueue`. */
  static nonDurable(name?: string): QueueBuilder {
    const make = (options: QueueOptions): Queue =>
      name === undefined ? new AnonymousQueue(options) : new Queue(name, options);
    return new QueueBuilder(make, { durable: false });
  }

  quorum(): QueueBuilder {
    return this.with({ type: 'quorum' });
  }

  classic(): QueueBuilder {
    return this.with({ type: 'classic' });
  }

  exclusive(): QueueBuilder {
    return this.with({ exclusive: true });
  }

  autoDelete(): QueueBuilder {
    return this.with({ autoDelete: true });
  }

  ttl(ttl: number): QueueBuilder {
    return this.with({ ttl });
  }

  expires(expires: number): QueueBuilder {
    return this.with({ expires });
  }

  maxLength(maxLength: number): QueueBuilder {
    return this.with({ maxLength });
  }

  maxLengthBytes(maxLengthBytes: number): QueueBuilder {
    return this.with({ maxLengthBytes });
  }

  overflow(overflow: NonNullable<QueueOptions['overflow']>): QueueBuilder {
    return this.with({ overflow });
  }

  deadLetterExchange(deadLetterExchange: string | Exchange): QueueBuilder {
    return this.with({ deadLetterExchange });
  }

  deadLetterRoutingKey(deadLetterRoutingKey: string): QueueBuilder {
    return this.with({ deadLetterRoutingKey });
  }

  maxPriority(maxPriority: number): QueueBuilder {
    return this.with({ maxPriority });
  }

  singleActiveConsumer(): QueueBuilder {
    return this.with({ singleActiveConsumer: true });
  }

  deliveryLimit(deliveryLimit: number): QueueBuilder {
    return this.with({ deliveryLimit });
  }

  noDefaultArguments(): QueueBuilder {
    return this.with({ noDefaultArguments: true });
  }

  withArgument(name: string, value: unknown): QueueBuilder {
    return this.withArguments({ [name]: value });
  }

  withArguments(values: Arguments): QueueBuilder {
    return this.with({ arguments: { ...this.options.arguments, ...values } });
  }

  build(): Queue {
    return this.make(this.options);
  }

  private with(options: QueueOptions): QueueBuilder {
    assertAllSet('A queue', options);
    return new QueueBuilder(this.make, { ...this.options, ...options });
  }
}
