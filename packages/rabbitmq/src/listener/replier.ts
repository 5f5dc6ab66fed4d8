import { createHash } from 'node:crypto';
import type { Delivery } from '../delivery/delivery.js';
import type { Reply } from '../message/converter.js';
import { Header } from '../message/headers.js';
import {
  addressed,
  mergeProperties,
  postProcess,
  stamp,
  withHeaders,
  type Message,
  type MessagePostProcessor,
} from '../message/message.js';
import { isDirectReply, parseAddress } from '../message/reply-to.js';
import type { Outbox } from '../publishing/outbox.js';
import type { MaybePromise } from '../support/maybe-promise.js';
import type { Endpoint } from './endpoint.js';

interface ReplyingBroker {
  readonly listenerOutbox: Outbox;
  readonly options: { template: { beforeSendPostProcessors: readonly MessagePostProcessor[] } };
}

/** Makes and sends what answers a delivery: a reply to its caller, or a message to its `@SendTo` address. */
export class Replier {
  constructor(
    private readonly broker: ReplyingBroker,
    private readonly endpoint: Endpoint,
  ) {}

  /** Nothing if the result is not to be sent anywhere. A caller is always answered, with null if need be. */
  encodeResult(delivery: Delivery, result: unknown): Message | undefined {
    if (delivery.isRequest) return this.encode(delivery, { value: result ?? null });
    const address = result === undefined || result === null ? undefined : this.endpoint.sendTo?.(delivery);
    return address && delivery.source.converter.toMessage(result, address);
  }

  encode({ source: { converter }, content: request }: Delivery, reply: Reply): Message {
    if (converter.toReply) return converter.toReply(reply);
    if ('value' in reply) return converter.toMessage(reply.value, { routingKey: '', request });
    const body = converter.toMessage({ status: 'error', message: reply.error }, { routingKey: '' });
    return withHeaders(body, { [Header.error]: reply.error });
  }

  /** Ends once the broker has confirmed it, or a direct reply is on its way. It may throw at once. */
  send(delivery: Delivery, reply: Message): MaybePromise<void> {
    const { replyTo, correlationId, messageId, headers } = delivery.content.properties;
    const address = delivery.isRequest ? parseAddress(replyTo as string) : this.endpoint.sendTo?.(delivery);
    if (!address) return;
    // golevelup ignores a reply that does not echo this.
    const requestId = headers?.[Header.requestId];
    const properties = mergeProperties(reply.properties, {
      headers: requestId === undefined ? undefined : { [Header.requestId]: requestId },
      correlationId: correlationId ?? messageId,
    });
    // A direct reply is neither stored nor repeated, and has no use for these.
    if (!isDirectReply(address)) {
      properties.messageId = messageId ? derivedId(delivery.source.queue, messageId) : undefined;
      stamp(properties);
    }
    const { listenerOutbox, options } = this.broker;
    const message = postProcess({ body: reply.body, properties }, options.template.beforeSendPostProcessors);
    // A caller that has gone away is no failure, but a @SendTo address that leads nowhere is.
    return listenerOutbox.dispatch(addressed(address, message), 'reply', !delivery.isRequest, delivery);
  }
}

/** The same for each duplicate, so that the next listener can drop it; different for each queue of a fanout. */
function derivedId(queue: string, messageId: string): string {
  return createHash('sha256').update(`${queue}\n${messageId}`).digest('hex').slice(0, 32);
}
