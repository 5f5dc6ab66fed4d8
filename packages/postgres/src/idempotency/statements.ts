import type { IdempotencyClaim } from 'nestjs-warren';
import pg from 'pg';
import { tableName } from '../database/table.js';

export const CLEANUP_BATCH = 1000;

// The server's table of locks is sized for 64 on each connection. A key with no lock is still kept only once, but
// a duplicate of it waits for the original's transaction where it would otherwise be 'busy'.
const MOST_LOCKS = 128;

const literal = (text: string): string => pg.escapeLiteral(text);

export type Statements = ReturnType<typeof statementsFor>;

/** The store's SQL. The table is in users' databases: never change its shape. */
export function statementsFor(name: string) {
  const { table, index } = tableName(name);
  const tableId = `${literal(table)}::regclass::oid::bigint`;
  // The lock turns an insert's wait for a running original into the answer 'busy'.
  const lock = (key: string): string => `pg_try_advisory_xact_lock(hashtextextended(${key}, ${tableId}))`;

  return {
    table,

    create: [
      `CREATE TABLE IF NOT EXISTS ${table} (
  key text COLLATE "C" PRIMARY KEY,
  result text,
  expires_at timestamptz NOT NULL
)`,
      `CREATE INDEX IF NOT EXISTS ${index('expires_at')} ON ${table} (expires_at)`,
    ],

    /** As `claim` for one key that is new. It is cheap to plan, and with no parameters it travels with the BEGIN. */
    claimNew({ key, ttl }: IdempotencyClaim): string {
      const text = literal(key);
      return `INSERT INTO ${table} (key, expires_at) SELECT ${text}, now() + ${literal(`${ttl} ms`)}::interval
        WHERE ${lock(text)} ON CONFLICT DO NOTHING RETURNING true`;
    },

    // Takes the keys that are new or expired. They are inserted in order, so that batches cannot deadlock.
    claim: `
      INSERT INTO ${table} AS existing (key, expires_at)
      SELECT key, now() + ttl * interval '1 millisecond'
      FROM unnest($1::text[], $2::float8[]) WITH ORDINALITY AS wanted (key, ttl, place)
      WHERE CASE WHEN place > ${MOST_LOCKS} THEN true ELSE ${lock('key')} END
      ORDER BY key COLLATE "C"
      ON CONFLICT (key) DO UPDATE SET result = NULL, expires_at = excluded.expires_at WHERE existing.expires_at <= now()
      RETURNING key`,

    findKept: `SELECT key, result FROM ${table} WHERE key = ANY ($1::text[]) AND expires_at > now()`,

    /** Takes the table's full name, since the handler may have changed the `search_path`. */
    keepResult: (fullName: string): string => `UPDATE ${fullName} SET result = $2::text WHERE key = $1::text`,

    // An expired key that is locked is being run again.
    removeExpired: `
      WITH removed AS (
        DELETE FROM ${table} WHERE key = ANY (ARRAY(
          SELECT key FROM ${table} WHERE expires_at <= now() LIMIT ${CLEANUP_BATCH} FOR UPDATE SKIP LOCKED
        )) RETURNING true
      )
      SELECT count(*)::text AS count FROM removed`,
  };
}
