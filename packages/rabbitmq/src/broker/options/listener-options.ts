import type { StandardSchemaV1 } from '@standard-schema/spec';
import { z } from 'zod';
import { contractsSchema, type MessageContract } from '../../contract/message-contract.js';
import type { KeyFunction } from '../../delivery/key.js';
import type { CircuitBreakerOptions } from '../../delivery/gate/circuit-breaker.js';
import type { RateLimit } from '../../delivery/gate/rate-limiter.js';
import type { IdempotencyOptions } from '../../idempotency/claim.js';
import type { MessageConverter, PayloadClass } from '../../message/converter.js';
import { MAX_TTL } from '../../message/encodable.js';
import type { MessagePostProcessor } from '../../message/message.js';
import type { Advice, AdviceSource } from '../../retry/advice.js';
import type { ErrorMatcher, RecovererSource, RetryPolicy } from '../../retry/policy.js';
import type { MessageRecoverer } from '../../retry/recoverers.js';
import {
  callback,
  flag,
  implementing,
  integer,
  oneOrMany,
  standardSchema,
} from '../../support/option-schemas.js';
import { valueOrName, type Arguments } from '../../topology/declarable.js';
import type { Exchange } from '../../topology/exchange.js';
import { MAX_PARTITIONS } from '../../topology/partitions.js';
import type { Queue } from '../../topology/queue.js';

/** A queue to listen to, and how it is bound. Values are declared; names refer. */
export interface ListenerBinding {
  queue: string | Queue;
  exchange: string | Exchange;
  key?: string | readonly string[];
  arguments?: Arguments;
}

/** How a listener runs. `listenerDefaults` and `containerFactories` take these. */
export interface ContainerOptions {
  /** Handlers running at once, for each queue: 64 by default. */
  concurrency?: number;
  /** Deliveries held: twice the concurrency by default. */
  prefetch?: number;
  /** What `RetryInterceptorBuilder` builds, or `false` for one attempt. By default 3 attempts, waiting in the broker. */
  retry?: RetryPolicy | false;
  /** Pauses the listener while all its messages fail. On by default, unless `retry` is false. */
  circuitBreaker?: boolean | CircuitBreakerOptions;
  /** At most `max` calls start in any `duration`, in this process. */
  rateLimit?: RateLimit;
  /** Runs around each attempt, with its log lines and events. The first is outermost. It adds to the chains of the defaults and the factory. */
  adviceChain?: readonly AdviceSource[];
  /** Parks a message that keeps killing the process. On by default. */
  crashGuard?: boolean;
  /** `true`: one at a time. `{ key }`: in order for each key, keys in parallel. `partitions` spreads the keys over all instances. */
  ordered?: boolean | { key: KeyFunction; partitions?: number };
  /** Handles each key once. Needs the module's `idempotencyStore`. */
  idempotent?: boolean | IdempotencyOptions;
  /** The only consumer of a classic queue; others stand by. */
  exclusive?: boolean;
  /** Consumers with a higher priority are served first. */
  priority?: number;
  /** With `'manual'`, the handler settles through its `ManualAckContext`. */
  ackMode?: 'auto' | 'manual';
  /** Hands the handler up to `size` payloads and their contexts, waiting at most `timeout` (1 s) for them. */
  batch?: { size: number; timeout?: number };
  /** How long a call may take before it is signalled and fails. */
  timeout?: number;
  /** With `false`, it waits for `RabbitListenerRegistry.start`. */
  autoStartup?: boolean;
  /** The template's converter by default. */
  converter?: MessageConverter;
  afterReceivePostProcessors?: readonly MessagePostProcessor[];
}

/** What `listenerOverrides` may set: all that does not say which listener is meant. */
export interface ListenerOverride extends ContainerOptions {
  queues?: string | Queue | readonly (string | Queue)[];
  bindings?: ListenerBinding | readonly ListenerBinding[];
}

/** The options of `@RabbitListener` and `RabbitListenerRegistry.register`. */
export interface ListenerOptions extends ListenerOverride {
  /** `Class.method:queue` by default. */
  id?: string;
  /** The name of one of the module's `containerFactories`. */
  containerFactory?: string;
  /** The `name` of the `RabbitModule` to listen on. */
  connection?: string;
  /** The payload's class, where it cannot be read from the parameter's type. For a list or a batch, each item's. */
  payloadType?: PayloadClass;
  /** A Standard Schema that the payload, or each payload of a batch, must fit. */
  schema?: StandardSchemaV1;
  /** The messages that it takes. Its queues are bound for them, and each payload is validated. */
  contract?: MessageContract | readonly MessageContract[];
  /** With `false`, its contracts add no bindings, as a dead-letter queue needs. */
  bind?: boolean;
}

export const MAX_PREFETCH = 65_535;

const retryPolicy = z
  .strictObject({
    mode: z.enum(
      ['stateless', 'stateful'],
      'expected what RetryInterceptorBuilder builds; is .build() missing?',
    ),
    maxAttempts: z.union([z.literal(Infinity), integer(1)], 'expected a whole number of at least 1'),
    initialInterval: integer(0),
    multiplier: z.number().min(1),
    maxInterval: integer(0),
    retryOn: z.array(callback<ErrorMatcher>()).optional(),
    recoverer: z.union([callback<RecovererSource>(), implementing<MessageRecoverer>('recover')]).optional(),
  })
  .refine((it) => it.maxInterval >= it.initialInterval, {
    path: ['maxInterval'],
    message: 'expected at least the initial interval',
  });

export const postProcessors: z.ZodType<MessagePostProcessor[]> = oneOrMany(
  implementing<MessagePostProcessor>('postProcessMessage'),
);
export const converter: z.ZodType<MessageConverter> = implementing<MessageConverter>(
  'toMessage',
  'fromMessage',
);

const container = {
  concurrency: integer(1, MAX_PREFETCH),
  prefetch: integer(1, MAX_PREFETCH),
  retry: z.union([z.literal(false), retryPolicy], 'expected false, or what RetryInterceptorBuilder builds'),
  circuitBreaker: z.union([
    flag,
    z.strictObject({ failures: integer(1), maxOpenTime: integer(1) }).partial(),
  ]),
  rateLimit: z.strictObject({ max: integer(1), duration: integer(1) }),
  adviceChain: oneOrMany(
    z.union(
      [callback<AdviceSource>(), implementing<Advice>('invoke')],
      'expected a function, a class or an object with invoke()',
    ),
  ),
  crashGuard: flag,
  ordered: z.union([
    flag,
    z.strictObject({ key: callback<KeyFunction>(), partitions: integer(1, MAX_PARTITIONS).optional() }),
  ]),
  idempotent: z.union([
    flag,
    z
      .strictObject({ key: callback<KeyFunction>(), ttl: integer(1, MAX_TTL), scope: z.string().min(1) })
      .partial(),
  ]),
  exclusive: flag,
  priority: z.int32(),
  ackMode: z.enum(['auto', 'manual']),
  batch: z.strictObject({ size: integer(1, MAX_PREFETCH), timeout: integer(1).optional() }),
  timeout: integer(1),
  autoStartup: flag,
  converter,
  afterReceivePostProcessors: postProcessors,
};

const override = {
  ...container,
  queues: oneOrMany(valueOrName<Queue>('queue')),
  bindings: oneOrMany(
    z.strictObject({
      queue: valueOrName<Queue>('queue'),
      exchange: valueOrName<Exchange>('exchange'),
      key: oneOrMany(z.string()).optional(),
      arguments: z.record(z.string(), z.unknown()).optional(),
    }),
  ),
};

export const containerSchema: z.ZodType<ContainerOptions> = z.strictObject(container).partial();
export const overrideSchema: z.ZodType<ListenerOverride> = z.strictObject(override).partial();
export const listenerSchema: z.ZodType<ListenerOptions> = z
  .strictObject({
    ...override,
    id: z.string().min(1),
    containerFactory: z.string(),
    connection: z.string(),
    payloadType: callback<PayloadClass>(),
    schema: standardSchema,
    contract: contractsSchema,
    bind: flag,
  })
  .partial();
