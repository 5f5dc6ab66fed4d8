import { unescape } from 'node:querystring';
import type { Address } from './message.js';

/** RabbitMQ's pseudo-queue for replies, which reach the channel that sent the request or nobody. */
export const DIRECT_REPLY_TO = 'amq.rabbitmq.reply-to';

const queue = (name: string): Address => ({ exchange: '', routingKey: name });

/** A queue's name, or Spring's `exchange/key`. */
export function parseAddress(text: string): Address {
  const slash = text.indexOf('/');
  return slash > 0 ? { exchange: text.slice(0, slash), routingKey: text.slice(slash + 1) } : queue(text);
}

/** All that a `replyTo` may mean, in the order to try. AMQP means a queue by it, whatever slashes it has. */
export function replyAddresses(replyTo: string): Address[] {
  if (!replyTo.includes('/') || replyTo.startsWith(DIRECT_REPLY_TO)) return [queue(replyTo)];
  const [, kind, name = '', key = ''] = /^\/(queues|exchanges)\/([^/]+)(?:\/([^/]*))?$/.exec(replyTo) ?? [];
  // AMQP 1.0's two forms.
  if (kind === 'queues') return [queue(replyTo), queue(unescape(name))];
  if (kind) return [queue(replyTo), { exchange: unescape(name), routingKey: unescape(key) }];
  // Spring's: `/queue`, `exchange/key`, and `type://exchange/key`.
  const [, exchange = '', routingKey = ''] = /^(?:[^/]*:\/\/)?([^/]*)\/?(.*)$/s.exec(replyTo) ?? [];
  return [queue(replyTo), { exchange, routingKey }];
}

export function isDirectReply({ exchange, routingKey }: Address): boolean {
  return exchange === '' && routingKey.startsWith(DIRECT_REPLY_TO);
}
