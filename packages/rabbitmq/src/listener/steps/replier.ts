import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { labelsOf } from '../../contract/addressing.js';
import type { Delivery } from '../../delivery/delivery.js';
import type { Reply } from '../../message/converter.js';
import { Header } from '../../message/headers.js';
import {
  addressed,
  mergeProperties,
  stamp,
  withHeaders,
  type Address,
  type Message,
} from '../../message/message.js';
import { outgoing, type OutgoingRules } from '../../message/outgoing.js';
import { isDirectReply, replyAddresses } from '../../message/reply-to.js';
import { bytesOf } from '../../message/wire.js';
import { leadsNowhere } from '../../admin/helper-queue.js';
import type { Publisher } from '../../publishing/publisher.js';
import { isRabbitError } from '../../support/errors.js';
import type { MaybePromise } from '../../support/maybe-promise.js';
import type { Endpoint } from '../endpoint/endpoint.js';

interface ReplyingBroker {
  readonly listenerPublisher: Publisher;
  readonly options: { template: OutgoingRules };
}

/** Makes and sends what answers a delivery: a reply to its caller, or a message to its `@SendTo` address. */
export class Replier {
  /** The reply addresses with a slash that lately named no queue. Each try at one costs a refusal. */
  private readonly notQueues = new LRUCache<string, boolean>({ max: 1000, ttl: 60_000 });

  constructor(
    private readonly broker: ReplyingBroker,
    private readonly endpoint: Endpoint,
    /** The listener's `idempotent.scope`, if it has one. */
    private readonly scope?: string,
  ) {}

  /** Nothing if the result is not to be sent anywhere. A caller is always answered, with null if need be. */
  encodeResult(delivery: Delivery, result: unknown): Message | undefined {
    if (delivery.isRequest) return this.encode(delivery, { value: result ?? null });
    const address = result === undefined || result === null ? undefined : this.endpoint.sendTo?.(delivery);
    if (!address) return undefined;
    const labels = address.contract ? labelsOf(address.contract) : {};
    const context = { routingKey: address.routingKey, type: labels.type };
    const { body, properties } = delivery.source.converter.toMessage(result, context);
    return { body, properties: mergeProperties(properties ?? {}, labels) };
  }

  encode({ source: { converter }, content: request }: Delivery, reply: Reply): Message {
    if (converter.toReply) return converter.toReply(reply);
    if ('value' in reply) return converter.toMessage(reply.value, { routingKey: '', request });
    const body = converter.toMessage({ status: 'error', message: reply.error }, { routingKey: '' });
    return withHeaders(body, { [Header.error]: reply.error });
  }

  /** Ends once the broker has confirmed it, or a direct reply is on its way. It may throw at once. */
  send(delivery: Delivery, reply: Message): MaybePromise<void> {
    const replyTo = delivery.isRequest ? delivery.content.properties.replyTo : undefined;
    const addresses = replyTo ? replyAddresses(replyTo) : [this.endpoint.sendTo?.(delivery) ?? []].flat();
    const [first] = addresses;
    if (!first) return;
    const direct = isDirectReply(first);
    const message = this.compose(delivery, reply, direct);
    if (addresses.length > 1) return this.sendToEither(addresses, message, delivery);
    const terms = { purpose: 'reply', mandatory: !direct } as const;
    return this.broker.listenerPublisher.dispatch(addressed(first, message), terms, delivery);
  }

  /** Only the broker knows which of its two meanings an address with a slash has. */
  private async sendToEither(addresses: Address[], message: Message, delivery: Delivery): Promise<void> {
    const replyTo = delivery.content.properties.replyTo as string;
    const [likely, other] = (this.notQueues.get(replyTo) ? addresses.toReversed() : addresses) as [
      Address,
      Address,
    ];
    const send = (address: Address): Promise<void> =>
      this.broker.listenerPublisher.send(
        addressed(address, message),
        { purpose: 'reply', mandatory: true },
        delivery,
      );
    try {
      await send(likely);
    } catch (error) {
      if (!leadsNowhere(error) && !isRabbitError(error, 'ACCESS_REFUSED')) throw error;
      await send(other);
      this.notQueues.set(replyTo, other === addresses[1]);
    }
  }

  private compose(delivery: Delivery, reply: Message, direct: boolean): Message {
    const { correlationId, messageId, headers } = delivery.content.properties;
    // golevelup ignores a reply that does not echo this.
    const requestId = headers?.[Header.requestId];
    const properties = mergeProperties(reply.properties, {
      headers: requestId === undefined ? undefined : { [Header.requestId]: requestId },
      correlationId: correlationId ?? messageId,
    });
    // A direct reply is neither stored nor repeated, and has no use for these.
    if (!direct) {
      properties.messageId = messageId
        ? derivedId(this.scope ?? delivery.source.queue, messageId)
        : undefined;
      stamp(properties);
    }
    return outgoing({ body: reply.body, properties }, this.broker.options.template);
  }
}

/** The same for each duplicate, so that the next listener can drop it; different for each queue of a fanout. */
function derivedId(scope: string, messageId: string): string {
  return createHash('sha256')
    .update(bytesOf(`${scope}\n${messageId}`))
    .digest('hex')
    .slice(0, 32);
}
