import { randomUUID } from 'node:crypto';
import { fromDigits } from '../support/text.js';
import {
  assertAllSet,
  assertNoOtherOptions,
  assertOptionsObject,
  DeclarableValue,
  nameOf,
  valuesAmong,
  withoutUndefined,
  type Arguments,
  type Declarable,
} from './declarable.js';
import { defaultArguments, unstatedDefaults } from './default-arguments.js';
import type { Exchange } from './exchange.js';

/** The options of a queue. `QueueBuilder` has a method for each. */
export interface QueueOptions {
  /** Quorum, unless the queue uses something that only classic queues have. */
  type?: 'quorum' | 'classic';
  /** True, unless the queue is exclusive. */
  durable?: boolean;
  /** Belongs to this connection, and is deleted with it. */
  exclusive?: boolean;
  /** Deleted when its last consumer leaves. */
  autoDelete?: boolean;
  /** How long a message may wait. */
  ttl?: number;
  /** How long the queue may be unused before it is deleted, with its messages. */
  expires?: number;
  maxLength?: number;
  maxLengthBytes?: number;
  /** What a full queue does. It refuses new sends unless told otherwise. */
  overflow?: 'reject-publish' | 'drop-head' | 'reject-publish-dlx';
  deadLetterExchange?: string | Exchange;
  deadLetterRoutingKey?: string;
  maxPriority?: number;
  singleActiveConsumer?: boolean;
  /** Redeliveries after which the broker dead-letters or deletes a message. In effect none by default. */
  deliveryLimit?: number;
  /** Any other `x-` arguments. */
  arguments?: Arguments;
  /** Adds nothing but the type to the arguments stated here, so that another client can declare the queue too. */
  noDefaultArguments?: boolean;
}

/** A durable quorum queue, unless its options say otherwise. */
export class Queue extends DeclarableValue {
  readonly kind = 'queue';
  readonly type: 'quorum' | 'classic';
  readonly durable: boolean;
  readonly exclusive: boolean;
  readonly autoDelete: boolean;
  /** As sent to the broker, defaults included. */
  readonly arguments: Arguments;
  /** @internal The arguments that an existing queue may have as it likes. */
  readonly unstated: readonly string[];
  /** The values that this one holds, which are declared with it. */
  readonly parts: readonly Declarable[];

  constructor(
    readonly name: string,
    options: QueueOptions = {},
  ) {
    super();
    assertOptionsObject(`Queue "${name}"`, options);
    const { type, durable, exclusive = false, autoDelete = false, noDefaultArguments, ...rest } = options;
    const stated = statedArguments(name, rest);
    this.exclusive = exclusive;
    this.autoDelete = autoDelete;
    this.durable = durable ?? !exclusive;
    const needsClassic =
      !this.durable ||
      exclusive ||
      autoDelete ||
      'x-max-priority' in stated ||
      stated['x-overflow'] === 'reject-publish-dlx';
    this.type =
      type ?? (stated['x-queue-type'] as QueueOptions['type']) ?? (needsClassic ? 'classic' : 'quorum');
    this.arguments = Object.freeze({
      ...(noDefaultArguments ? {} : defaultArguments(this.type, stated, this.own)),
      ...stated,
      'x-queue-type': this.type,
    });
    this.unstated = unstatedDefaults(this.type, stated);
    this.parts = valuesAmong(options.deadLetterExchange);
    Object.freeze(this);
  }

  /** Whether the broker deletes it by itself. */
  get temporary(): boolean {
    return this.exclusive || this.autoDelete || 'x-expires' in this.arguments;
  }

  /** Whether its name was generated. */
  get anonymous(): boolean {
    return false;
  }

  /** @internal Whether it is one of this package's helper queues. */
  get own(): boolean {
    return false;
  }

  get deadLetterExchange(): string | undefined {
    return this.arguments['x-dead-letter-exchange'] as string | undefined;
  }

  get deadLetterRoutingKey(): string | undefined {
    return this.arguments['x-dead-letter-routing-key'] as string | undefined;
  }

  get singleActiveConsumer(): boolean {
    return this.arguments['x-single-active-consumer'] === true;
  }
}

/** An exclusive queue with a generated name: one for each running app, gone when the app is. */
export class AnonymousQueue extends Queue {
  constructor(options: Omit<QueueOptions, 'type' | 'durable' | 'exclusive'> = {}) {
    super(anonymousName(), { ...options, exclusive: true });
  }

  override get anonymous(): boolean {
    return true;
  }
}

/** A helper queue. Under a policy's length limit, a new one refuses messages and does not drop its oldest. */
export class OwnQueue extends Queue {
  /** @internal */
  override get own(): boolean {
    return true;
  }
}

export const anonymousName = (): string => `warren.gen-${randomUUID()}`;

function statedArguments(name: string, options: QueueOptions): Arguments {
  const { ttl, expires, maxLength, maxLengthBytes, overflow, maxPriority, deliveryLimit, ...rest } = options;
  const { deadLetterExchange, deadLetterRoutingKey, singleActiveConsumer, arguments: raw, ...others } = rest;
  assertNoOtherOptions(`Queue "${name}"`, others);
  if ('deadLetterExchange' in options) assertAllSet(`Queue "${name}"`, { deadLetterExchange });
  return {
    ...withoutUndefined(raw ?? {}),
    ...withoutUndefined({
      'x-message-ttl': fromDigits(ttl),
      'x-expires': fromDigits(expires),
      'x-max-length': fromDigits(maxLength),
      'x-max-length-bytes': fromDigits(maxLengthBytes),
      'x-overflow': overflow,
      'x-dead-letter-exchange': deadLetterExchange && nameOf(deadLetterExchange),
      'x-dead-letter-routing-key': deadLetterRoutingKey,
      'x-max-priority': fromDigits(maxPriority),
      'x-single-active-consumer': singleActiveConsumer || undefined,
      'x-delivery-limit': fromDigits(deliveryLimit),
    }),
  };
}
