import { Header } from '../message/headers.js';
import type { Address, AddressedMessage, Message, MessageProperties } from '../message/message.js';
import { asTheyCame } from '../message/wire.js';
import type { HelperQueue } from '../admin/helper-queue.js';
import { invalidMessage } from '../support/errors.js';
import { Queue } from '../topology/queue.js';

// These names, arguments and the envelope are stored on users' brokers: never change them.

export const MAX_DELAY = 30 * 86_400_000;
/** A shorter wait costs less in the process than another trip through the broker. */
export const SHORTEST_BUCKET = 128;

/** Where a delayed message arrives after each of its waits, to be moved on. */
export const DUE_QUEUE = new Queue('warren.delay');

/** Holds all that would act too early if it stayed on the message: an expiration, CC keys, a reply address. */
export interface Envelope extends Address {
  due: number;
  mandatory: boolean;
  properties: MessageProperties;
}

const buckets = new Map<number, HelperQueue>();

/** The queue for the longest power-of-two wait within `remaining`. Each holds one wait, so none blocks another. */
export function bucketFor(remaining: number): HelperQueue {
  if (remaining < SHORTEST_BUCKET) return { queue: DUE_QUEUE, routes: [] };
  const ttl = 2 ** (31 - Math.clz32(Math.min(remaining, MAX_DELAY)));
  let bucket = buckets.get(ttl);
  if (!bucket) {
    const options = { ttl, deadLetterExchange: '', deadLetterRoutingKey: DUE_QUEUE.name };
    buckets.set(
      ttl,
      (bucket = { queue: new Queue(`${DUE_QUEUE.name}.${ttl}`, options), routes: [DUE_QUEUE] }),
    );
  }
  return bucket;
}

export function enclose(body: Buffer, envelope: Envelope, { queue }: HelperQueue): AddressedMessage {
  const properties = {
    messageId: envelope.properties.messageId,
    deliveryMode: 2,
    headers: { [Header.delay]: envelope },
  };
  return { exchange: '', routingKey: queue.name, body, properties };
}

export function envelopeOf({ properties }: Message): Envelope {
  const [envelope, came] = [properties, asTheyCame(properties)].map(
    ({ headers }) => headers?.[Header.delay] as Partial<Envelope> | undefined,
  );
  if (typeof envelope?.due === 'number' && envelope.properties) {
    return {
      ...envelope,
      properties: { ...envelope.properties, headers: came?.properties?.headers },
    } as Envelope;
  }
  throw invalidMessage(`The message has no ${Header.delay} header, so it is not a delayed one.`);
}
