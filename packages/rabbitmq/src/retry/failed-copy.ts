import type { Delivery } from '../delivery/delivery.js';
import { copyForResend } from '../message/copies.js';
import { inflated } from '../message/gzip.js';
import { Header } from '../message/headers.js';
import {
  postProcess,
  type Message,
  type MessageHeaders,
  type MessagePostProcessor,
} from '../message/message.js';
import { withWireTypes } from '../message/wire.js';

/** The post-processors that a listener's messages pass. */
export interface Processors {
  beforeSendPostProcessors: readonly MessagePostProcessor[];
  afterReceivePostProcessors: readonly MessagePostProcessor[];
}

/** A copy of a delivery that has failed `failures` times, with what its next reader needs to know. */
export function failedCopy(
  delivery: Delivery,
  failures: number,
  processors: Processors,
  headers?: MessageHeaders,
): Message {
  const { message, history, source, findings } = delivery;
  const { member } = findings;
  const alone = member && memberAsMessage(message, member.pack, processors);
  return copyForResend(member ? (alone ?? member.pack.message) : message, {
    [Header.queue]: source.queue,
    [Header.failedIn]: history.failedIn,
    [Header.retryCount]: failures,
    [Header.originalExchange]: history.exchange,
    [Header.originalRoutingKey]: history.routingKey,
    ...(member && !alone && { [Header.member]: member.index }),
    ...headers,
  });
}

/** Whether something of the original could not be written into `copy`. */
export function isIncomplete(copy: Message): boolean {
  return copy.properties.headers?.[Header.dropped] !== undefined;
}

/**
 * A member as a message of its own. Nothing if the listener could not read that, or if it would lie open where
 * its pack did not, as for an app that only decrypts. The whole pack then stands for the member.
 */
function memberAsMessage(member: Message, pack: Delivery, processors: Processors): Message | undefined {
  try {
    const sealed = postProcess(member, processors.beforeSendPostProcessors);
    const readable = showsBodyOf(postProcess(sealed, processors.afterReceivePostProcessors), member);
    const exposed =
      pack.content !== pack.message &&
      showsBodyOf(sealed, member) &&
      !showsBodyOf(pack.message, pack.content);
    if (!readable || exposed) return undefined;
    return { body: sealed.body, properties: withWireTypes(sealed.properties, pack.message.properties) };
  } catch {
    return undefined;
  }
}

/** Compression hides nothing. */
function showsBodyOf(stored: Message, plain: Message): boolean {
  try {
    return stored.body === plain.body || inflated(stored).body.equals(inflated(plain).body);
  } catch {
    return false;
  }
}
