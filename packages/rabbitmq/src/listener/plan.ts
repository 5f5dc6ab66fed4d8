import type { KeyFunction } from '../delivery/key.js';
import type { IdempotencyOptions } from '../idempotency/deduplicate-step.js';
import { LONGEST_SUFFIX } from '../retry/helper-queues.js';
import { DEFAULT_RETRY, distinctWaits, type RecovererSource, type RetryPolicy } from '../retry/policy.js';
import { leavesItToBroker, RepublishMessageRecoverer, type MessageRecoverer } from '../retry/recoverers.js';
import { invalidOptions } from '../support/errors.js';
import { SHORT_STRING_BYTES } from '../support/text.js';
import type { Queue } from '../topology/queue.js';
import type { Endpoint } from './endpoint.js';
import type { LayeredListener } from './layers.js';

/** A listener with every default resolved. */
export interface ListenerPlan extends LayeredListener {
  endpoint: Endpoint;
  /** The queue's definition, if this app declares it. */
  definition?: Queue;
  /** What its parking queue is named after. */
  owner: string;
  concurrency: number;
  prefetch: number;
  ordered: boolean | { key: KeyFunction };
  retry: RetryPolicy;
  recoverer: MessageRecoverer;
  idempotent?: IdempotencyOptions;
}

export interface PlanningContext {
  definition?: Queue;
  declare: boolean;
  hasIdempotencyStore: boolean;
  resolveRecoverer(source: RecovererSource): MessageRecoverer;
}

const DEFAULT_CONCURRENCY = 64;
const MOST_RETRY_QUEUES = 32;

/** Resolves a listener's defaults, and refuses what could not keep its promises. */
export function planListener(
  listener: LayeredListener,
  endpoint: Endpoint,
  context: PlanningContext,
): ListenerPlan {
  const { options, withFactory, own } = listener;
  const { definition, declare } = context;
  const singleConsumer = !!options.exclusive || !!definition?.singleActiveConsumer;
  const ordered = options.ordered ?? (singleConsumer && withFactory.concurrency === undefined);
  const concurrency = ordered === true ? 1 : (options.concurrency ?? DEFAULT_CONCURRENCY);
  const window = options.batch
    ? 2 * Math.max(options.batch.size * (options.concurrency ?? 1), concurrency)
    : 2 * concurrency;

  const stated =
    options.retry === false ? { ...DEFAULT_RETRY, maxAttempts: 1 } : (options.retry ?? DEFAULT_RETRY);
  const inProcess = !!ordered || !declare || !!definition?.temporary || stated.maxAttempts === 1;
  const plan: ListenerPlan = {
    ...listener,
    endpoint,
    definition,
    owner: definition?.temporary ? (listener.group ?? listener.id) : listener.queue,
    concurrency,
    prefetch: ordered === true ? (own.prefetch ?? 1) : (options.prefetch ?? Math.min(window, 65_535)),
    ordered,
    retry: inProcess ? { ...stated, mode: 'stateless' } : stated,
    recoverer: stated.recoverer
      ? context.resolveRecoverer(stated.recoverer)
      : new RepublishMessageRecoverer(),
    idempotent: options.idempotent === true ? {} : options.idempotent || undefined,
  };
  const fault =
    queueFault(plan) ?? orderFault(plan) ?? retryFault(plan, declare) ?? featureFault(plan, context);
  if (fault) throw invalidOptions(`The listener ${plan.id} ${fault}`);
  return plan;
}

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

function orderFault({ ordered, definition, options, own, queue }: ListenerPlan): string | undefined {
  if (!ordered) return undefined;
  if (definition && !definition.singleActiveConsumer && !definition.exclusive && !options.exclusive) {
    return `is ordered, but several instances could consume "${queue}" at once. Add .singleActiveConsumer() to the queue.`;
  }
  if (own.retry && own.retry.mode === 'stateful') {
    return 'is ordered, but a stateful retry lets later messages pass. Use RetryInterceptorBuilder.stateless(), or set ordered: false.';
  }
  if (ordered === true && (own.concurrency ?? 1) > 1) {
    return 'is ordered, so it runs one message at a time. Remove concurrency, or use ordered: { key }.';
  }
  return options.batch && 'cannot be both ordered and batched. Set ordered: false, or remove batch.';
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
  if (idempotent && !context.hasIdempotencyStore) {
    return 'is idempotent, so RabbitModule needs an idempotencyStore, such as PostgresIdempotencyStore of nestjs-warren/postgres.';
  }
  if (manual && endpoint.sendTo)
    return "cannot use @SendTo with ackMode 'manual'. Send with the template before you ack.";
  if (!options.batch) return undefined;
  const clash =
    (idempotent && 'idempotent') ||
    (manual && "ackMode 'manual'") ||
    (endpoint.sendTo && '@SendTo') ||
    (!endpoint.readMember && '@RabbitHandler');
  if (clash)
    return `cannot use batch with ${clash}, which works on one message at a time. Remove one of them.`;
  return prefetch < options.batch.size
    ? 'has a prefetch below its batch size, so no batch could fill. Raise it.'
    : undefined;
}
