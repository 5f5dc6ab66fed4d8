import type { Declarer } from '../admin/declarer.js';
import { assertEncodable } from '../message/encodable.js';
import type { AddressedMessage } from '../message/message.js';
import { isDirectReply } from '../message/reply-to.js';
import type { Instrumentation, InstrumentedSend } from '../monitoring/instrumentation.js';
import { isRabbitError } from '../support/errors.js';
import { ignore, type MaybePromise } from '../support/maybe-promise.js';
import type { Declarable } from '../topology/declarable.js';
import type { Queue } from '../topology/queue.js';
import { DirectReplies } from './direct-replies.js';
import type { Outlet } from './outlet.js';
import type { Publisher } from './publisher.js';
import { Send, type SendCallback } from './send.js';

export type Purpose = InstrumentedSend['purpose'];

/** One of our own queues, and the exchanges and bindings that it needs. */
export interface HelperQueue {
  queue: Queue;
  routes: readonly Declarable[];
}

interface OutboxBroker extends Outlet {
  readonly options: { name?: string; declare: boolean };
  readonly instrumentation?: Instrumentation;
  readonly declarer: Declarer;
}

type Ended = ((error?: Error) => void) | undefined;

/** The one way in to a publisher: every message is traced and checked here. It may change a message's properties. */
export class Outbox {
  private readonly directReplies: DirectReplies;

  constructor(
    readonly publisher: Publisher,
    private readonly broker: OutboxBroker,
  ) {
    this.directReplies = new DirectReplies(broker, (reply) =>
      publisher.enqueue(new Send(reply, false, ignore)),
    );
  }

  /** Throws at once if the message cannot be encoded. */
  prepare(message: AddressedMessage, purpose: Purpose, mandatory: boolean, done: SendCallback): Send {
    const ended = this.admit(message, purpose);
    const send = new Send(message, mandatory, done);
    if (ended) send.whenSettled(ended);
    return send;
  }

  /** Resolves once the broker has confirmed the message. */
  async send(
    message: AddressedMessage,
    purpose: Purpose,
    mandatory = true,
    delivery?: object,
  ): Promise<void> {
    await this.dispatch(message, purpose, mandatory, delivery);
  }

  /** As `send`, but it throws what it knows at once, and returns nothing for a direct reply that is on its way. */
  dispatch(
    message: AddressedMessage,
    purpose: Purpose,
    mandatory: boolean,
    delivery?: object,
  ): MaybePromise<void> {
    const ended = this.admit(message, purpose, delivery);
    if (isDirectReply(message) && this.directReplies.write(message)) {
      ended?.();
      return;
    }
    return new Promise((resolve, reject) => {
      const send = new Send(message, mandatory, (error) => (error ? reject(error) : resolve()));
      if (ended) send.whenSettled(ended);
      this.publisher.enqueue(send);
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
      // A queue that somebody is just creating takes the route before it takes messages.
      if (!leadsNowhere(error) && !isRabbitError(error, 'NACKED')) throw error;
      await declarer.declareHelper(queue, routes, declaration);
      return send();
    }
  }

  /** Returns what telemetry wants called when the send has ended. */
  private admit(message: AddressedMessage, purpose: Purpose, delivery?: object): Ended {
    const { instrumentation, options } = this.broker;
    const { exchange, routingKey, body, properties } = message;
    const ended = instrumentation?.send({
      exchange,
      routingKey,
      body,
      properties,
      purpose,
      delivery,
      connection: options.name,
    });
    try {
      assertEncodable(message);
    } catch (error) {
      ended?.(error as Error);
      throw error;
    }
    return ended;
  }
}

export function leadsNowhere(error: unknown): boolean {
  return isRabbitError(error, 'UNROUTABLE', 'EXCHANGE_NOT_FOUND');
}
