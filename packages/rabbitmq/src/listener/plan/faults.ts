import type { IdempotencyStore } from '../../idempotency/store.js';
import { LONGEST_SUFFIX } from '../../retry/helper-queues.js';
import { distinctWaits } from '../../retry/policy.js';
import { leavesItToBroker } from '../../retry/recoverers.js';
import { invalidOptions } from '../../support/errors.js';
import { SHORT_STRING_BYTES } from '../../support/text.js';
import type { ListenerPlan, PlanningContext } from './plan.js';

const MOST_RETRY_QUEUES = 32;

/** Refuses a listener whose options contradict each other or its queue. */
export function assertSound(plan: ListenerPlan, { declare, idempotencyStore }: PlanningContext): void {
  const fault =
    queueFault(plan) ??
    partitionsFault(plan, declare) ??
    orderFault(plan) ??
    retryFault(plan, declare) ??
    featureFault(plan, idempotencyStore);
  if (fault) throw invalidOptions(`The listener ${plan.id} ${fault}`);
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
    : `has partitions, so "${queue}" must be a durable queue with .singleActiveConsumer(), and the listener must not be exclusive.`;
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

function featureFault(plan: ListenerPlan, store: IdempotencyStore | undefined): string | undefined {
  const { options, endpoint, idempotent, prefetch } = plan;
  const manual = options.ackMode === 'manual';
  if (idempotent && !store) {
    return 'is idempotent, so RabbitModule needs an idempotencyStore, such as PostgresIdempotencyStore of nestjs-warren/postgres.';
  }
  if (manual && endpoint.sendTo)
    return "cannot use @SendTo with ackMode 'manual'. Send with the template before you ack.";
  if (!options.batch) return undefined;
  if (idempotent && !store?.runBatch) {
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
