import type { KeyFunction } from '../../delivery/key.js';
import type { CircuitBreakerOptions } from '../../delivery/gate/circuit-breaker.js';
import type { IdempotencyOptions } from '../../idempotency/claim.js';
import type { IdempotencyStore } from '../../idempotency/store.js';
import { dueQueue, LONGEST_SUFFIX } from '../../retry/helper-queues.js';
import type { ListenerOptions } from '../../broker/options/listener-options.js';
import type { Advice, AdviceFunction, AdviceSource } from '../../retry/advice.js';
import type { Processors } from '../../retry/failed-copy.js';
import { DEFAULT_RETRY, distinctWaits, HOLD_ORDER, type RetryPolicy } from '../../retry/policy.js';
import {
  leavesItToBroker,
  RepublishMessageRecoverer,
  type MessageRecoverer,
} from '../../retry/recoverers.js';
import { invalidOptions } from '../../support/errors.js';
import { SHORT_STRING_BYTES } from '../../support/text.js';
import type { Queue } from '../../topology/queue.js';
import type { Endpoint } from '../endpoint/endpoint.js';
import type { LayeredListener } from '../layers.js';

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
const MOST_RETRY_QUEUES = 32;
/** An instance that has only one in this many of the partitions still gets its usual prefetch. */
const PARTITIONS_WINDOWS = 4;

/** Resolves a listener's defaults, and refuses what could not keep its promises. */
export function planListener(
  listener: LayeredListener,
  endpoint: Endpoint,
  context: PlanningContext,
): ListenerPlan {
  const { options, decorator, own } = listener;
  const { definition, declare, template } = context;
  const singleConsumer = !!options.exclusive || !!definition?.singleActiveConsumer;
  const ordered = options.ordered ?? (singleConsumer && decorator.concurrency === undefined);
  const concurrency = ordered === true ? 1 : (options.concurrency ?? DEFAULT_CONCURRENCY);
  const window = options.batch
    ? 2 * Math.max(options.batch.size * (options.concurrency ?? 1), concurrency)
    : 2 * concurrency;
  const prefetchOf = (windows: number): number =>
    ordered === true
      ? (own.prefetch ?? 1)
      : (options.prefetch ?? Math.min(windows * window, withinRate(options), 65_535));
  const partitions = typeof ordered === 'object' ? ordered.partitions : undefined;
  const partitionsPrefetch = prefetchOf(PARTITIONS_WINDOWS);

  const stated =
    options.retry === false
      ? { ...DEFAULT_RETRY, maxAttempts: 1 }
      : (options.retry ?? (ordered ? HOLD_ORDER : DEFAULT_RETRY));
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
    partitions,
    partitionsPrefetch,
    mayHavePartitions: declare && (definition ? definition.singleActiveConsumer : !!ordered),
    ordered,
    keepsOrder:
      !!ordered || (concurrency === 1 && waitsInProcess && !options.batch && options.ackMode !== 'manual'),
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
  const fault =
    queueFault(plan) ??
    partitionsFault(plan, declare) ??
    orderFault(plan) ??
    retryFault(plan, declare) ??
    featureFault(plan, context);
  if (fault) throw invalidOptions(`The listener ${plan.id} ${fault}`);
  return plan;
}

/** What the rate limit lets start in five minutes. More would be held past the broker's consumer timeout. */
function withinRate({ rateLimit, batch }: ListenerOptions): number {
  return rateLimit
    ? Math.ceil((rateLimit.max * 300_000) / rateLimit.duration) * (batch?.size ?? 1)
    : Infinity;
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

function queueFault({ definition, group, owner, options }: ListenerPlan): string | undefined {
  if (definition?.temporary && group === undefined) {
    return 'is on a temporary queue, so it needs an explicit id: its failed messages are parked in <id>.dlq.';
  }
  if (Buffer.byteLength(owner) > SHORT_STRING_BYTES - LONGEST_SUFFIX) {
    return `leaves no room for the names of its helper queues. Keep "${owner}" within ${SHORT_STRING_BYTES - LONGEST_SUFFIX} bytes.`;
  }
  if (options.exclusive && (definition?.type === 'quorum' || definition?.singleActiveConsumer)) {
    return 'is exclusive, which a quorum queue ignores and a single-active queue refuses. Use .singleActiveConsumer() on the queue instead.';
  }
  return undefined;
}

function orderFault({
  ordered,
  definition,
  options,
  withFactory,
  own,
  queue,
}: ListenerPlan): string | undefined {
  if (!ordered) return undefined;
  if (definition && !definition.singleActiveConsumer && !definition.exclusive && !options.exclusive) {
    return `is ordered, but several instances could consume "${queue}" at once. Add .singleActiveConsumer() to the queue.`;
  }
  if (own.retry && own.retry.mode === 'stateful') {
    return 'is ordered, but a stateful retry lets later messages pass. Use RetryInterceptorBuilder.stateless(), or set ordered: false.';
  }
  // Where only the queue implies order, a container factory's concurrency may be meant to turn it off.
  if (ordered === true && ((options.ordered ? own : withFactory).concurrency ?? 1) > 1) {
    return 'is ordered, so it runs one message at a time. Remove concurrency, use ordered: { key }, or give order up with ordered: false.';
  }
  return options.batch && 'cannot be both ordered and batched. Set ordered: false, or remove batch.';
}

function partitionsFault(plan: ListenerPlan, declare: boolean): string | undefined {
  const { partitions, definition, options, queue } = plan;
  if (!partitions) return undefined;
  if (!declare)
    return 'has partitions, which it must declare to be sure of their number. Remove declare: false, or partitions.';
  const isShared = !definition || (definition.singleActiveConsumer && !definition.temporary);
  return isShared && !options.exclusive
    ? undefined
    : `has partitions, so "${queue}" must be a lasting queue with .singleActiveConsumer(), and the listener not exclusive.`;
}

function retryFault({ retry, recoverer, definition }: ListenerPlan, declare: boolean): string | undefined {
  if (!declare && !retry.recoverer) {
    return "must name its recoverer, since declare is false. Add .recoverer(new RepublishMessageRecoverer('<exchange>')) to its retry.";
  }
  const needsDeadLetterExchange = leavesItToBroker(recoverer) && recoverer.needsDeadLetterExchange;
  if (needsDeadLetterExchange && definition && definition.deadLetterExchange === undefined) {
    return (
      `rejects failed messages, but "${definition.name}" has no dead-letter exchange, so they would be lost. ` +
      'Add .deadLetterExchange(), or pass { deadLetterPolicy: true } to the recoverer if a policy supplies one.'
    );
  }
  if (retry.mode === 'stateful' && distinctWaits(retry, MOST_RETRY_QUEUES + 1).length > MOST_RETRY_QUEUES) {
    return `has more than ${MOST_RETRY_QUEUES} different retry waits, and each is a queue. Raise the multiplier, or lower the longest wait.`;
  }
  return undefined;
}

function featureFault(plan: ListenerPlan, context: PlanningContext): string | undefined {
  const { options, endpoint, idempotent, prefetch } = plan;
  const manual = options.ackMode === 'manual';
  if (idempotent && !context.idempotencyStore) {
    return 'is idempotent, so RabbitModule needs an idempotencyStore, such as PostgresIdempotencyStore of nestjs-warren/postgres.';
  }
  if (manual && endpoint.sendTo)
    return "cannot use @SendTo with ackMode 'manual'. Send with the template before you ack.";
  if (!options.batch) return undefined;
  if (idempotent && !context.idempotencyStore?.runBatch) {
    return 'is idempotent and has a batch, but the idempotencyStore has no runBatch(). Add that method, or use a built-in store.';
  }
  const clash =
    (manual && "ackMode 'manual'") ||
    (endpoint.sendTo && '@SendTo') ||
    (!endpoint.readMember && '@RabbitHandler');
  if (clash)
    return `cannot use batch with ${clash}, which works on one message at a time. Remove one of them.`;
  return prefetch < options.batch.size
    ? 'has a prefetch below its batch size, so no batch could fill. Raise it.'
    : undefined;
}
