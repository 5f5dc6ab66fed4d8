import { invalidOptions } from '../support/errors.js';
import {
  assertAllSet,
  assertNoOtherOptions,
  DeclarableValue,
  nameOf,
  valuesAmong,
  type Arguments,
  type Declarable,
} from './declarable.js';
import type { Exchange } from './exchange.js';
import type { Queue } from './queue.js';

/** What a binding joins. A value is declared with the binding; a name refers to something declared elsewhere. */
export type BindingOptions = { exchange: string | Exchange; key?: string; arguments?: Arguments } & (
  | { queue: string | Queue; destinationExchange?: never }
  | { destinationExchange: string | Exchange; queue?: never }
);

/** A route from an exchange to a queue or to another exchange. */
export class Binding extends DeclarableValue {
  readonly kind = 'binding';
  readonly exchange: string;
  readonly destination: string;
  readonly destinationType: 'queue' | 'exchange';
  readonly key: string;
  readonly arguments: Arguments;
  /** The values that this one holds, which are declared with it. */
  readonly parts: readonly Declarable[];

  constructor(options: BindingOptions) {
    super();
    const { exchange, queue, destinationExchange, key = '', arguments: raw, ...others } = options;
    if ('key' in options) assertAllSet('A binding', { key: options.key });
    assertNoOtherOptions('A binding', others);
    const destination = queue ?? destinationExchange;
    if (exchange === undefined || destination === undefined) {
      throw invalidOptions('A binding needs an exchange and a queue. One is undefined: is a setting unset?');
    }
    this.exchange = nameOf(exchange);
    this.destination = nameOf(destination);
    this.destinationType = queue === undefined ? 'exchange' : 'queue';
    this.key = key;
    this.arguments = Object.freeze({ ...raw });
    this.parts = valuesAmong(exchange, destination);
    Object.freeze(this);
  }
}
