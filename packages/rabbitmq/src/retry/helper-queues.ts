import type { HelperQueue } from '../publishing/outbox.js';
import { Binding } from '../topology/binding.js';
import { FanoutExchange } from '../topology/exchange.js';
import { Queue } from '../topology/queue.js';

// These names and arguments are stored on users' brokers: never change them.

/** The longest that any of the suffixes below can be. */
export const LONGEST_SUFFIX = '.crashes.'.length + 16;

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

/** Holds an empty message for each time that one message was started and never ended. Classic: it is made often. */
export function tallyQueue(queue: string, fingerprint: string): Queue {
  return new Queue(`${queue}.crashes.${fingerprint.slice(0, 16)}`, { type: 'classic', expires: 86_400_000 });
}
