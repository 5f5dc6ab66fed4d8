import type { Delivery } from '../delivery/delivery.js';
import { Header } from '../message/headers.js';
import { copyForResend } from '../message/history.js';
import {
  postProcess,
  type Message,
  type MessageHeaders,
  type MessagePostProcessor,
} from '../message/message.js';
import { withWireTypes } from '../message/wire.js';

/** A copy of a delivery that has failed, with what its next reader needs to know. */
export function failedCopy(
  delivery: Delivery,
  beforeSend: readonly MessagePostProcessor[],
  headers?: MessageHeaders,
): Message {
  const { message, history, source, pack } = delivery;
  // A member was cut from a pack that had been post-processed, and will be post-processed again when it is read.
  const member = pack && postProcess(message, beforeSend);
  const original = member
    ? { ...member, properties: withWireTypes(member.properties, pack.message.properties) }
    : message;
  return copyForResend(original, {
    [Header.queue]: source.queue,
    [Header.failedIn]: history.failedIn,
    [Header.retryCount]: delivery.attempt,
    [Header.originalExchange]: history.exchange,
    [Header.originalRoutingKey]: history.routingKey,
    ...headers,
  });
}

/** Whether something of the original could not be written into `copy`. */
export function isIncomplete(copy: Message): boolean {
  return copy.properties.headers?.[Header.dropped] !== undefined;
}
