import type { Declarer } from '../admin/declarer.js';
import { assertEncodable } from '../message/encodable.js';
import type { AddressedMessage } from '../message/message.js';
import type { Instrumentation, InstrumentedSend } from '../monitoring/instrumentation.js';
import { isRabbitError } from '../support/errors.js';
import type { Declarable } from '../topology/declarable.js';
import type { Queue } from '../topology/queue.js';
import type { Publisher } from './publisher.js';
import { Send, type SendCallback } from './send.js';

export type Purpose = InstrumentedSend['purpose'];

/** One of our own queues, and the exchanges and bindings that it needs. */
export interface HelperQueue {
  queue: Queue;
  routes: readonly Declarable[];
}

interface OutboxBroker {
  readonly options: { name?: string; declare: boolean };
  readonly instrumentation?: Instrumentation;
  readonly declarer: Declarer;
}

/** The one way in to a publisher: every message is traced and checked here. */
export class Outbox {
  constructor(
    readonly publisher: Publisher,
    private readonly broker: OutboxBroker,
  ) {}

  /** Throws at once if the message cannot be encoded. It takes over `message`, and may change its properties. */
  prepare(
    message: AddressedMessage,
    purpose: Purpose,
    mandatory: boolean,
    done: SendCallback,
    delivery?: object,
  ): Send {
    const { instrumentation, options } = this.broker;
    const ended = instrumentation?.send({ ...message, purpose, delivery, connection: options.name });
    try {
      assertEncodable(message);
    } catch (error) {
      ended?.(error as Error);
      throw error;
    }
    return new Send(message, mandatory, ended ? (error, send) => (ended(error), done(error, send)) : done);
  }

  send(message: AddressedMessage, purpose: Purpose, mandatory = true, delivery?: object): Promise<void> {
    return new Promise((resolve, reject) => {
      const done: SendCallback = (error) => (error ? reject(error) : resolve());
      this.publisher.enqueue(this.prepare(message, purpose, mandatory, done, delivery));
    });
  }

  /** Sends to one of our own queues, which is declared on first need and again if somebody has deleted it. */
  async viaHelper<T>({ queue, routes }: HelperQueue, send: () => Promise<T>): Promise<T> {
    const { declarer, options } = this.broker;
    if (!options.declare) return send();
    // A missing queue only returns the message, but a missing exchange would close a channel.
    if (routes.some(({ kind }) => kind === 'exchange')) await declarer.declareHelper(queue, routes);
    const declaration = declarer.helperDeclaration(queue);
    try {
      return await send();
    } catch (error) {
      if (!leadsNowhere(error)) throw error;
      await declarer.declareHelper(queue, routes, declaration);
      return send();
    }
  }
}

export function leadsNowhere(error: unknown): boolean {
  return isRabbitError(error, 'UNROUTABLE', 'EXCHANGE_NOT_FOUND');
}
