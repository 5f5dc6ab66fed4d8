import type { Address } from './message.js';

/** RabbitMQ's pseudo-queue for replies, which reach the channel that sent the request or nobody. */
export const DIRECT_REPLY_TO = 'amq.rabbitmq.reply-to';

/** A queue's name, or Spring's `exchange/key`. A direct reply-to address may hold a slash of its own. */
export function parseAddress(text: string): Address {
  const slash = text.startsWith(DIRECT_REPLY_TO) ? -1 : text.indexOf('/');
  return slash > 0
    ? { exchange: text.slice(0, slash), routingKey: text.slice(slash + 1) }
    : { exchange: '', routingKey: text };
}

export function isDirectReply({ exchange, routingKey }: Address): boolean {
  return exchange === '' && routingKey.startsWith(DIRECT_REPLY_TO);
}
