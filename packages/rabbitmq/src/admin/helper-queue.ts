import { isRabbitError } from '../support/errors.js';
import type { Declarable } from '../topology/declarable.js';
import type { Queue } from '../topology/queue.js';
import type { Declarer } from './declarer.js';
import type { Leases } from './leases.js';

/** One of our own queues, and the exchanges and bindings that it needs. */
export interface HelperQueue {
  queue: Queue;
  routes: readonly Declarable[];
}

export interface HelperBroker {
  readonly declarer: Declarer;
  readonly leases: Leases;
  readonly options: { declare: boolean };
}

export function leadsNowhere(error: unknown): boolean {
  return isRabbitError(error, 'UNROUTABLE', 'EXCHANGE_NOT_FOUND');
}

/** Sends to one of our own queues, which is declared on first need and again if somebody has deleted it. */
export async function viaHelper<T>(
  { declarer, leases, options }: HelperBroker,
  { queue, routes }: HelperQueue,
  send: () => Promise<T>,
): Promise<T> {
  if (!options.declare) return send();
  leases.keep([queue.name]);
  // A missing queue only returns the message, but a missing exchange would close a channel.
  if (routes.some(({ kind }) => kind === 'exchange')) await declarer.declareHelper(queue, routes);
  const declaration = declarer.helperDeclaration(queue);
  try {
    return await send();
  } catch (error) {
    // A queue that somebody is just creating takes the route before it takes messages.
    if (!leadsNowhere(error) && !isRabbitError(error, 'NACKED')) throw error;
    await declarer.declareHelper(queue, routes, declaration);
    return send();
  }
}
