import { SHORT_STRING_BYTES, truncate } from '../support/text.js';
import { fitsShortString, headerBytes, MAX_HEADER_BYTES, STRING_PROPERTIES } from './encodable.js';
import { Header } from './headers.js';
import type { AddressedMessage, Message, MessageHeaders } from './message.js';
import { asTheyCame } from './wire.js';

/** What a message's headers say of its past, as seen from the queue that holds it. */
export interface MessageHistory {
  /** Where it was first sent. */
  exchange: string;
  routingKey: string;
  /** Attempts that failed in this queue. */
  failures: number;
  /** The other queue that it failed in, if this is a dead-letter queue. */
  failedIn?: string;
  /** A listener's error, or the broker's reason for dead-lettering it. */
  error?: string;
}

interface Death {
  queue?: unknown;
  reason?: unknown;
  exchange?: unknown;
  'routing-keys'?: unknown[];
}

const text = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);

const isRetryQueueOf = (queue: string, name: string): boolean =>
  name.startsWith(`${queue}.retry.`) || name.startsWith(`${queue}.due.retry.`);

/** Reads the history of a message that `queue` delivered, whether we or the broker moved it there. */
export function readHistory(message: AddressedMessage, queue: string): MessageHistory {
  const { headers } = message.properties;
  const writer = text(headers?.[Header.queue]);
  if (!headers || (writer === undefined && headers['x-death'] === undefined)) {
    return { exchange: message.exchange, routingKey: message.routingKey, failures: 0 };
  }

  // Newest first. Expiring from one of our own waiting queues is no failure.
  const deaths = (Array.isArray(headers['x-death']) ? (headers['x-death'] as (Death | null)[]) : []).filter(
    (death) => typeof death?.queue === 'string' && !(writer && isRetryQueueOf(writer, death.queue)),
  );
  const [latest, first] = [deaths[0], deaths.at(-1)];
  const own = writer === queue;
  const ours = writer === undefined ? {} : headers;
  const failedIn = text(latest?.queue) ?? (own ? text(headers[Header.failedIn]) : writer);
  const count = Number(headers[Header.retryCount]);
  return {
    exchange: text(ours[Header.originalExchange]) ?? text(first?.exchange) ?? message.exchange,
    routingKey:
      text(ours[Header.originalRoutingKey]) ?? text(first?.['routing-keys']?.[0]) ?? message.routingKey,
    failures: own && Number.isSafeInteger(count) && count > 0 ? count : 0,
    failedIn: failedIn === queue ? undefined : failedIn,
    error: text(latest?.reason) ?? text(headers[Header.exceptionMessage]),
  };
}

/** A copy of a dead letter from `queue`, to be sent to the queue that it failed in for fresh attempts. */
export function copyForReplay(message: AddressedMessage, queue: string): Message {
  const { exchange, routingKey, failedIn } = readHistory(message, queue);
  return copyForResend(message, {
    [Header.queue]: failedIn,
    [Header.originalExchange]: exchange,
    [Header.originalRoutingKey]: routingKey,
    [Header.retryCount]: undefined,
    [Header.exceptionMessage]: undefined,
    [Header.exceptionStacktrace]: undefined,
    [Header.parkedAt]: undefined,
    [Header.parkedBy]: undefined,
  });
}

// The broker's own records, and what would route, expire or loop a copy in ways that the original has used up.
const SPENT = /^(x-death|x-(first|last)-death-.*|x-delivery-count|x-acquired-count|B?CC|x-warren-send-id)$/;
const ROOM_FOR_TRACING = 1024;

/**
 * A copy of a delivered message that the broker will accept again, with the bytes that came. What cannot be
 * written back is left out, largest first, and named in a header; `headers` are always kept.
 */
export function copyForResend({ body, properties }: Message, headers: MessageHeaders): Message {
  const came = asTheyCame(properties);
  const { expiration, userId, ...rest } = came;
  const dropped: string[] = [];
  for (const name of STRING_PROPERTIES) {
    // The id of a pack's member is longer than the pack's.
    if (name === 'userId' || rest[name] === undefined || fitsShortString(rest[name])) continue;
    rest[name] = truncate(rest[name], SHORT_STRING_BYTES);
    dropped.push(name);
  }

  const added: MessageHeaders = { ...headers };
  if (expiration !== undefined) added[Header.originalExpiration] = expiration;
  if (userId !== undefined) added[Header.originalUserId] = userId;
  const sizeOf = ([name, value]: [string, unknown]): number => headerBytes(name, value);
  let room = Object.entries(added).reduce(
    (left, it) => left - sizeOf(it),
    MAX_HEADER_BYTES - ROOM_FOR_TRACING,
  );
  const kept = Object.entries({ ...properties.headers, ...came.headers })
    .filter(([name]) => !SPENT.test(name) && !Object.hasOwn(added, name) && name !== Header.dropped)
    .map((entry) => ({ entry, size: sizeOf(entry) }))
    .sort((a, b) => a.size - b.size)
    .filter(({ entry, size }) => (room -= size) >= 0 || !dropped.push(entry[0]));
  added[Header.dropped] = dropped.length ? truncate(dropped.join(', '), 512) : undefined;

  const all = { ...Object.fromEntries(kept.map(({ entry }) => entry)), ...added };
  return { body, properties: { ...rest, deliveryMode: 2, headers: all } };
}
