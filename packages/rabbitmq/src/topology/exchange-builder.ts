import { assertAllSet, markUnfinished, type Arguments } from './declarable.js';
import {
  DirectExchange,
  FanoutExchange,
  HeadersExchange,
  TopicExchange,
  type Exchange,
  type ExchangeOptions,
} from './exchange.js';

/** Builds an exchange with Spring's method names. Each call returns a new builder. See `ExchangeOptions`. */
export class ExchangeBuilder<T extends Exchange> {
  private constructor(
    private readonly type: new (name: string, options: ExchangeOptions) => T,
    private readonly name: string,
    private readonly options: ExchangeOptions = {},
  ) {
    markUnfinished(this);
  }

  static directExchange(name: string): ExchangeBuilder<DirectExchange> {
    return new ExchangeBuilder(DirectExchange, name);
  }

  static topicExchange(name: string): ExchangeBuilder<TopicExchange> {
    return new ExchangeBuilder(TopicExchange, name);
  }

  static fanoutExchange(name: string): ExchangeBuilder<FanoutExchange> {
    return new ExchangeBuilder(FanoutExchange, name);
  }

  static headersExchange(name: string): ExchangeBuilder<HeadersExchange> {
    return new ExchangeBuilder(HeadersExchange, name);
  }

  durable(durable = true): ExchangeBuilder<T> {
    return this.with({ durable });
  }

  autoDelete(): ExchangeBuilder<T> {
    return this.with({ autoDelete: true });
  }

  internal(): ExchangeBuilder<T> {
    return this.with({ internal: true });
  }

  alternate(alternate: string | Exchange): ExchangeBuilder<T> {
    return this.with({ alternate });
  }

  withArgument(name: string, value: unknown): ExchangeBuilder<T> {
    return this.withArguments({ [name]: value });
  }

  withArguments(values: Arguments): ExchangeBuilder<T> {
    return this.with({ arguments: { ...this.options.arguments, ...values } });
  }

  build(): T {
    return new this.type(this.name, this.options);
  }

  private with(options: ExchangeOptions): ExchangeBuilder<T> {
    assertAllSet('An exchange', options);
    return new ExchangeBuilder(this.type, this.name, { ...this.options, ...options });
  }
}
