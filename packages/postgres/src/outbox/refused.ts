import type { RefusedMessage } from 'nestjs-warren';
import type { Query } from '../database/store-database.js';
import { takeLock, type Scope } from './lock.js';
import { milliseconds } from './table.js';

const REFUSED = `source = $1::text AND state = 'postponed' AND attempts > 0`;

export async function listRefused(query: Query, scope: Scope, limit: number): Promise<RefusedMessage[]> {
  const rows = await query<Record<keyof RefusedMessage, string>>(
    `SELECT message_id AS "messageId", exchange, routing_key AS "routingKey", ordering_key AS "orderingKey",
            attempts::text, error, encode(body, 'base64') AS body, ${milliseconds('queued_at')}::text AS "queuedAt",
            ${milliseconds('due_at')}::text AS "nextAttemptAt"
     FROM ${scope.table} WHERE ${REFUSED} ORDER BY id LIMIT $2::int`,
    [scope.source, limit],
  );
  return rows.map((row) => ({
    ...row,
    attempts: Number(row.attempts),
    body: Buffer.from(row.body, 'base64'),
    orderingKey: row.orderingKey ?? undefined,
    queuedAt: new Date(Number(row.queuedAt)),
    nextAttemptAt: new Date(Number(row.nextAttemptAt)),
  }));
}

/** Makes the refused rows with this id due, or all of them, and resolves to their number. */
export function retryRefused(query: Query, scope: Scope, messageId: string | null): Promise<number> {
  return changeRefused(query, scope, `UPDATE ${scope.table} SET due_at = clock_timestamp()`, messageId);
}

/** Deletes the refused rows with this id, and resolves to their number. */
export function discardRefused(query: Query, scope: Scope, messageId: string): Promise<number> {
  return changeRefused(query, scope, `DELETE FROM ${scope.table}`, messageId);
}

async function changeRefused(
  query: Query,
  scope: Scope,
  change: string,
  messageId: string | null,
): Promise<number> {
  await takeLock(query, scope, 'wait');
  const [row] = await query<{ count: string }>(
    `WITH changed AS (${change} WHERE ${REFUSED} AND ($2::text IS NULL OR message_id = $2::text) RETURNING 1)
     SELECT count(*)::text FROM changed`,
    [scope.source, messageId],
  );
  return Number(row?.count);
}
