import { printable, type OutboxStatus } from 'nestjs-warren';
import type { Query } from '../database/store-database.js';
import type { Scope } from './lock.js';

/** Keeps the query quick, however many rows there are. */
const MOST_COUNTED = 10_000;
/** Another source's rows count as abandoned after this many times `maxAge`. */
const ABANDONED = 10;

/** One row for each source. The recursion steps through the index from one source to the next. */
const statement = (table: string): string => `
  WITH RECURSIVE sources (source) AS (
    (SELECT source FROM ${table} ORDER BY source LIMIT 1)
    UNION ALL
    SELECT (SELECT source FROM ${table} WHERE source > sources.source ORDER BY source LIMIT 1)
    FROM sources WHERE source IS NOT NULL
  )
  SELECT s.source, postponed.refused, postponed.error, greatest(0, extract(epoch FROM statement_timestamp() - least(
    postponed.oldest,
    (SELECT queued_at FROM ${table} WHERE source = s.source AND state = 'ready' AND held_key = '' ORDER BY id LIMIT 1),
    (SELECT queued_at FROM ${table} WHERE source = s.source AND due_at <= statement_timestamp() ORDER BY due_at LIMIT 1)
  )) * 1000)::text AS age
  FROM sources s, LATERAL (
    SELECT min(queued_at) AS oldest, count(error)::text AS refused, min(error) AS error
    FROM (
      SELECT queued_at, error FROM ${table}
      WHERE source = s.source AND state = 'postponed' AND (source = $1::text OR due_at <= statement_timestamp())
      ORDER BY held_key, id LIMIT ${MOST_COUNTED}
    ) counted
  ) postponed
  WHERE s.source IS NOT NULL`;

export async function readStatus(query: Query, scope: Scope, maxAge: number): Promise<OutboxStatus> {
  const found = await query<{ source: string; age: string; refused: string; error: string | null }>(
    statement(scope.table),
    [scope.source],
  );
  const rows = found.map((row) => ({ ...row, age: Number(row.age), refused: Number(row.refused) }));
  const { age = 0, refused = 0, error } = rows.find(({ source }) => source === scope.source) ?? {};
  const seconds = (time: number): string => `${Math.round(time / 1000)} s`;
  const problems = rows
    .filter((it) => it.source !== scope.source && it.age > ABANDONED * maxAge)
    .map(
      (it) =>
        `The outbox has messages of the source "${printable(it.source)}" that nothing has relayed for ${seconds(it.age)}. This one's source is "${scope.source}"`,
    );
  if (refused > 0) problems.push(`The broker has refused ${refused} of the outbox's messages. ${error}`);
  if (age > maxAge) problems.push(`The outbox's oldest due message has waited ${seconds(age)}`);
  return { oldestAge: Math.round(age), refused, problems };
}
