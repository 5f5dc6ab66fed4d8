import { SHORT_STRING_BYTES, truncate } from '../support/text.js';
import { headerBytes, MAX_HEADER_BYTES, STRING_PROPERTIES } from './encodable.js';
import { Header, isBrokerRecord } from './headers.js';
import { readHistory } from './history.js';
import type { AddressedMessage, Message, MessageHeaders } from './message.js';
import { asTheyCame, isShortString } from './wire.js';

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

/** The broker's own records, and what would route or loop a copy in ways that the original has used up. */
export const isSpent = (header: string): boolean =>
  isBrokerRecord(header) || header === 'CC' || header === 'BCC' || header === Header.sendId;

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
    if (name === 'userId' || rest[name] === undefined || isShortString(rest[name])) continue;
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
    .filter(([name]) => !isSpent(name) && !Object.hasOwn(added, name) && name !== Header.dropped)
    .map((entry) => ({ entry, size: sizeOf(entry) }))
    .sort((a, b) => a.size - b.size)
    .filter(({ entry, size }) => (room -= size) >= 0 || !dropped.push(entry[0]));
  added[Header.dropped] = dropped.length ? truncate(dropped.join(', '), 512) : undefined;

  const all = { ...Object.fromEntries(kept.map(({ entry }) => entry)), ...added };
  return { body, properties: { ...rest, deliveryMode: 2, headers: all } };
}
