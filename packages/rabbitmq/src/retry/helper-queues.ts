import type { HelperQueue } from '../admin/helper-queue.js';
import { Binding } from '../topology/binding.js';
import { FanoutExchange } from '../topology/exchange.js';
import { Queue } from '../topology/queue.js';

// These names and arguments are stored on users' brokers: never change them.

/** The room that a queue's name must leave for the suffixes below. */
export const LONGEST_SUFFIX = 25;

/** `owner` is the queue's name, or the listener's id if the queue is temporary. */
export function parkingQueue(owner: string): HelperQueue {
  return { queue: new Queue(`${owner}.dlq`), routes: [] };
}

/**
 * The way back from a queue's retry queues to that queue alone. Fanouts, because they keep the routing key,
 * which the broker needs if it later dead-letters the message.
 */
export function returnRoute(queue: string): [FanoutExchange, Binding] {
  const exchange = new FanoutExchange(`${queue}.retry`);
  return [exchange, new Binding({ queue, exchange: exchange.name })];
}

/** One queue for each wait, since only the head of a queue expires. A fanout of the same name leads to it. */
export function retryQueue(queue: string, wait: number): HelperQueue {
  const name = `${queue}.retry.${wait}`;
  return {
    queue: new Queue(name, { ttl: wait, deadLetterExchange: `${queue}.retry` }),
    routes: [new FanoutExchange(name), new Binding({ queue: name, exchange: name })],
  };
}

/** Where the retries of a queue with a length limit go when they are due. Its retry queues are named after this one. */
export const dueQueue = (queue: string): Queue => new Queue(`${queue}.due`);

/** Holds the crash guard's marks. It is made when a message is first suspected, and goes when none has been for a day. */
export function crashQueue(queue: string): Queue {
  return new Queue(`${queue}.crashes`, { type: 'classic', expires: 86_400_000 });
}
