import {
  assertNoOtherOptions,
  assertOptionsObject,
  DeclarableValue,
  nameOf,
  valuesAmong,
  withoutUndefined,
  type Arguments,
  type Declarable,
} from './declarable.js';

/** The options of an exchange. `ExchangeBuilder` has a method for each. */
export interface ExchangeOptions {
  /** True by default. */
  durable?: boolean;
  /** Deleted when its last binding is removed. */
  autoDelete?: boolean;
  /** Takes messages from other exchanges only. */
  internal?: boolean;
  /** Gets what this exchange cannot route. */
  alternate?: string | Exchange;
  arguments?: Arguments;
}

/** What all exchanges have in common. */
export abstract class Exchange<Type extends string = string> extends DeclarableValue {
  readonly kind = 'exchange';
  readonly durable: boolean;
  readonly autoDelete: boolean;
  readonly internal: boolean;
  readonly arguments: Arguments;
  /** The values that this one holds, which are declared with it. */
  readonly parts: readonly Declarable[];

  constructor(
    readonly name: string,
    readonly type: Type,
    options: ExchangeOptions = {},
  ) {
    super();
    assertOptionsObject(`Exchange "${name}"`, options);
    const {
      durable = true,
      autoDelete = false,
      internal = false,
      alternate,
      arguments: raw,
      ...others
    } = options;
    assertNoOtherOptions(`Exchange "${name}"`, others);
    this.durable = durable;
    this.autoDelete = autoDelete;
    this.internal = internal;
    this.arguments = Object.freeze(
      withoutUndefined({ 'alternate-exchange': alternate && nameOf(alternate), ...raw }),
    );
    this.parts = valuesAmong(alternate);
    Object.freeze(this);
  }
}

/** Routes to the bindings whose key equals the message's. */
export class DirectExchange extends Exchange<'direct'> {
  constructor(name: string, options?: ExchangeOptions) {
    super(name, 'direct', options);
  }
}

/** Routes by pattern: `*` stands for one word of the key, `#` for any number. */
export class TopicExchange extends Exchange<'topic'> {
  constructor(name: string, options?: ExchangeOptions) {
    super(name, 'topic', options);
  }
}

/** Routes to every binding. */
export class FanoutExchange extends Exchange<'fanout'> {
  constructor(name: string, options?: ExchangeOptions) {
    super(name, 'fanout', options);
  }
}

/** Routes by the message's headers. */
export class HeadersExchange extends Exchange<'headers'> {
  constructor(name: string, options?: ExchangeOptions) {
    super(name, 'headers', options);
  }
}

/** An exchange of a plugin's type, such as `x-consistent-hash`. */
export class CustomExchange<Type extends string = string> extends Exchange<Type> {}
