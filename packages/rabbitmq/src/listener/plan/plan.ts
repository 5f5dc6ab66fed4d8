import type { KeyFunction } from '../../delivery/key.js';
import type { CircuitBreakerOptions } from '../../delivery/gate/circuit-breaker.js';
import type { IdempotencyOptions } from '../../idempotency/claim.js';
import type { IdempotencyStore } from '../../idempotency/store.js';
import { dueQueue } from '../../retry/helper-queues.js';
import { MAX_PREFETCH, type ListenerOptions } from '../../broker/options/listener-options.js';
import type { Advice, AdviceFunction, AdviceSource } from '../../retry/advice.js';
import type { Processors } from '../../retry/failed-copy.js';
import { DEFAULT_RETRY, withoutLimit, type RetryPolicy } from '../../retry/policy.js';
import { RepublishMessageRecoverer, type MessageRecoverer } from '../../retry/recoverers.js';
import { invalidOptions } from '../../support/errors.js';
import type { Queue } from '../../topology/queue.js';
import type { Endpoint } from '../endpoint/endpoint.js';
import type { LayeredListener } from './layers.js';
import { assertSound } from './faults.js';

/** A listener with every default resolved. */
export interface ListenerPlan extends LayeredListener {
  endpoint: Endpoint;
  /** The queue's definition, if this app declares it. */
  definition?: Queue;
  /** What its parking queue is named after. */
  owner: string;
  concurrency: number;
  /** Of the consumer of its own queue. Partitions must not change it: a quorum queue reorders what a smaller one hands back. */
  prefetch: number;
  partitions?: number;
  /** Of all its partitions' consumers together. */
  partitionsPrefetch: number;
  /** Also true if it may find those of an earlier deploy. */
  mayHavePartitions: boolean;
  /** Whether it is exclusive, or its queue single-active. */
  singleConsumer: boolean;
  ordered: boolean | { key: KeyFunction };
  /** Also true for one at a time with retries in the process, where later messages stay behind a retry. */
  keepsOrder: boolean;
  retry: RetryPolicy;
  /** Set if its retries wait in the broker, and the queue may be too full to take them back. */
  dueQueue?: Queue;
  circuitBreaker?: CircuitBreakerOptions;
  advice: readonly AdviceFunction[];
  crashGuard: boolean;
  /** Whether the queue may delete messages by a delivery limit that the app did not ask for. */
  mayHaveDeliveryLimit: boolean;
  processors: Processors;
  recoverer: MessageRecoverer;
  idempotent?: IdempotencyOptions;
}

export interface PlanningContext {
  definition?: Queue;
  declare: boolean;
  idempotencyStore?: IdempotencyStore;
  template: Processors;
  /** The singleton provider of this class, if there is one. */
  providerOf(type: unknown): unknown;
}

const DEFAULT_CONCURRENCY = 64;
/** The broker's. AMQP has no way to ask whether it was changed. */
const DEFAULT_CONSUMER_TIMEOUT = 1_800_000;
/** The partitions share this many times the usual prefetch, since an instance may get only a few of them. */
const PARTITIONS_WINDOWS = 4;

/** Resolves a listener's defaults, and refuses what could not keep its promises. */
export function planListener(
  listener: LayeredListener,
  endpoint: Endpoint,
  context: PlanningContext,
): ListenerPlan {
  const { options, own } = listener;
  const { definition, declare, template } = context;
  const singleConsumer = !!options.exclusive || !!definition?.singleActiveConsumer;
  const ordered = options.ordered ?? (singleConsumer && !asksForNoOrder(listener));
  const concurrency = ordered === true ? 1 : (options.concurrency ?? DEFAULT_CONCURRENCY);
  const window = options.batch
    ? 2 * Math.max(options.batch.size * (options.concurrency ?? 1), concurrency)
    : 2 * concurrency;
  const prefetchOf = (windows: number): number =>
    Math.min(
      ordered === true ? (own.prefetch ?? 1) : (options.prefetch ?? windows * window),
      withinRate(options, definition),
      MAX_PREFETCH,
    );

  const stated = retryOf(listener, !!ordered);
  const inProcess = !!ordered || !declare || !!definition?.temporary || stated.maxAttempts === 1;
  const waitsInProcess = inProcess || stated.mode === 'stateless';
  const breaker = options.circuitBreaker ?? options.retry !== false;
  const plan: ListenerPlan = {
    ...listener,
    endpoint,
    definition,
    owner: definition?.temporary ? (listener.group ?? listener.id) : listener.queue,
    concurrency,
    prefetch: prefetchOf(1),
    partitions: typeof ordered === 'object' ? ordered.partitions : undefined,
    partitionsPrefetch: prefetchOf(PARTITIONS_WINDOWS),
    mayHavePartitions: declare && (definition ? definition.singleActiveConsumer : !!ordered),
    singleConsumer,
    ordered,
    keepsOrder: !!ordered || (waitsInProcess && isOneAtATime(options)),
    retry: inProcess ? { ...stated, mode: 'stateless' } : stated,
    recoverer: stated.recoverer
      ? provided<MessageRecoverer>(stated.recoverer, 'recoverer', 'recover', context)
      : new RepublishMessageRecoverer(),
    dueQueue: !waitsInProcess && refusesWhenFull(definition) ? dueQueue(listener.queue) : undefined,
    circuitBreaker: breaker === true ? {} : breaker || undefined,
    advice: options.adviceChain?.map((source) => adviceOf(source, context)) ?? [],
    crashGuard: declare && !definition?.exclusive && options.crashGuard !== false,
    mayHaveDeliveryLimit:
      !definition ||
      (definition.type === 'quorum' &&
        !statesLimit(definition) &&
        definition.deadLetterExchange === undefined),
    processors: {
      beforeSendPostProcessors: template.beforeSendPostProcessors,
      afterReceivePostProcessors: options.afterReceivePostProcessors ?? template.afterReceivePostProcessors,
    },
    idempotent: options.idempotent === true ? {} : options.idempotent || undefined,
  };
  assertSound(plan, context);
  return plan;
}

const isOneAtATime = ({ concurrency, batch, ackMode }: ListenerOptions): boolean =>
  concurrency === 1 && !batch && ackMode !== 'manual';

/** Whether its code states a `concurrency`, and with that or a stateful retry lets later messages pass. */
function asksForNoOrder({ options, decorator, own }: LayeredListener): boolean {
  if (decorator.concurrency === undefined) return false;
  return !isOneAtATime(options) || (!!own.retry && own.retry.mode === 'stateful');
}

/**
 * Parking lets later messages pass, so a limit on attempts holds for an ordered listener only if it was meant for one.
 * A single attempt always holds, since the handler may not be safe to repeat.
 */
function retryOf({ options, retryMayBreakOrder }: LayeredListener, ordered: boolean): RetryPolicy {
  const { retry = DEFAULT_RETRY } = options;
  if (retry === false) return { ...DEFAULT_RETRY, maxAttempts: 1 };
  return ordered && !retryMayBreakOrder && retry.maxAttempts > 1 ? withoutLimit(retry) : retry;
}

/** What the rate limit lets start in a sixth of the consumer timeout, so that retries and trials have time too. */
function withinRate({ rateLimit, batch }: ListenerOptions, definition: Queue | undefined): number {
  if (!rateLimit) return Infinity;
  const timeout = Number(definition?.arguments['x-consumer-timeout']) || DEFAULT_CONSUMER_TIMEOUT;
  return Math.ceil((rateLimit.max * timeout) / 6 / rateLimit.duration) * (batch?.size ?? 1);
}

/** `source` itself, or the provider of that class. */
function provided<T>(source: unknown, role: string, method: keyof T & string, context: PlanningContext): T {
  const instance = (typeof source === 'function' ? context.providerOf(source) : source) as T | undefined;
  if (typeof instance?.[method] === 'function') return instance;
  const { name } = source as { name: string };
  throw invalidOptions(
    `The ${role} ${name} must be a singleton provider with ${role === 'advice' ? 'an' : 'a'} ${method}() method. Add it to a module's providers, or pass new ${name}().`,
  );
}

function adviceOf(source: AdviceSource, context: PlanningContext): AdviceFunction {
  if (typeof source === 'function' && !/^class\b/.test(String(source))) return source as AdviceFunction;
  const advice = provided<Advice>(source, 'advice', 'invoke', context);
  return (...args) => advice.invoke(...args);
}

function refusesWhenFull(definition: Queue | undefined): boolean {
  const args = definition?.arguments ?? {};
  return (
    ('x-max-length' in args || 'x-max-length-bytes' in args) &&
    String(args['x-overflow']).startsWith('reject-publish')
  );
}

const statesLimit = ({ arguments: all, unstated }: Queue): boolean =>
  'x-delivery-limit' in all && !unstated.includes('x-delivery-limit');
