import { isRabbitError, RabbitError } from '../support/errors.js';
import { withTimeout } from '../support/time.js';
import type { Declarable } from '../topology/declarable.js';
import type { Queue } from '../topology/queue.js';
import type { Declarer } from './declarer.js';
import type { FailingQueues } from './failing-queues.js';
import type { QueueRenewal } from './queue-renewal.js';

/** A failed message holds one of its listener's slots meanwhile. */
const DECLARE_TIMEOUT = 10_000;

/** One of our own queues, and the exchanges and bindings that it needs. */
export interface HelperQueue {
  queue: Queue;
  routes: readonly Declarable[];
}

export interface HelperBroker {
  readonly declarer: Declarer;
  readonly renewal: QueueRenewal;
  readonly failingHelpers: FailingQueues;
  readonly options: { declare: boolean };
}

export function leadsNowhere(error: unknown): boolean {
  return isRabbitError(error, 'UNROUTABLE', 'EXCHANGE_NOT_FOUND');
}

/** Sends to one of our own queues, which is declared on first need and again if somebody has deleted it. */
export function viaHelper<T>(
  { declarer, renewal, failingHelpers, options }: HelperBroker,
  { queue, routes }: HelperQueue,
  send: () => Promise<T>,
): Promise<T> {
  if (!options.declare) return send();
  const declare = (stale?: Promise<void>): Promise<void> =>
    withTimeout(DECLARE_TIMEOUT, declarer.declareHelper(queue, routes, stale), () => notDeclared(queue));
  return failingHelpers.track(queue.name, async () => {
    // A missing queue only returns the message, but a missing exchange would close a channel.
    if (routes.some(({ kind }) => kind === 'exchange')) await declare();
    const declaration = declarer.helperDeclaration(queue);
    try {
      return await send();
    } catch (error) {
      // A queue that somebody is just creating takes the route before it takes messages.
      if (!leadsNowhere(error) && !isRabbitError(error, 'NACKED')) throw error;
      await declare(declaration);
      return send();
    } finally {
      renewal.add(queue.name);
    }
  });
}

function notDeclared({ name }: Queue): RabbitError {
  const message = `Queue "${name}" was not declared within ${DECLARE_TIMEOUT} ms. Check that it has a leader.`;
  return new RabbitError('CONNECTION_FAILED', message);
}
