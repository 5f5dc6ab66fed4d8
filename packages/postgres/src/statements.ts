import { RabbitError } from 'nestjs-warren';

// PostgreSQL cuts names at 63 bytes, and the index's name adds a suffix to the table's.
const LONGEST_NAME_BYTES = 52;

export const CLEANUP_BATCH = 1000;

const quote = (name: string): string => `"${name.replaceAll('"', '""')}"`;

export type Statements = ReturnType<typeof statementsFor>;

/** The store's SQL. The table is in users' databases: never change its shape. */
export function statementsFor(name: string) {
  const parts = name.split('.');
  if (parts.length > 2 || parts.some((part) => !part || Buffer.byteLength(part) > LONGEST_NAME_BYTES)) {
    throw new RabbitError(
      'INVALID_OPTIONS',
      `The table "${name}" must be "name" or "schema.name", of at most ${LONGEST_NAME_BYTES} bytes each.`,
    );
  }
  const table = parts.map(quote).join('.');

  return {
    table,

    create: [
      `CREATE TABLE IF NOT EXISTS ${table} (
  key text COLLATE "C" PRIMARY KEY,
  result text,
  expires_at timestamptz NOT NULL
)`,
      `CREATE INDEX IF NOT EXISTS ${quote(`${parts.at(-1)}_expires_at`)} ON ${table} (expires_at)`,
    ],

    // The lock turns the insert's wait for a running original into the answer 'busy'. An original that commits
    // between this statement's snapshot and its lock is 'busy' too, since its result cannot be read yet.
    // The keepalives free the lock of a machine that vanished after one minute, and not after two hours.
    claim: `
      WITH kept AS (
        SELECT result FROM ${table} WHERE key = $1 AND expires_at > now()
      ), claimed AS (
        INSERT INTO ${table} AS existing (key, expires_at)
        SELECT $1, now() + $2::float8 * interval '1 millisecond'
        WHERE CASE WHEN EXISTS (SELECT FROM kept) THEN false
              ELSE pg_try_advisory_xact_lock(hashtextextended($1, $3::regclass::oid::bigint)) END
        ON CONFLICT (key) DO UPDATE SET result = NULL, expires_at = excluded.expires_at WHERE existing.expires_at <= now()
        RETURNING set_config('tcp_keepalives_idle', '30', true),
                  set_config('tcp_keepalives_interval', '10', true),
                  set_config('tcp_keepalives_count', '3', true)
      )
      SELECT CASE WHEN EXISTS (SELECT FROM claimed) THEN 'claimed'
                  WHEN EXISTS (SELECT FROM kept) THEN 'duplicate'
                  ELSE 'busy' END AS status,
             (SELECT result FROM kept) AS result`,

    keepResult: `UPDATE ${table} SET result = $2 WHERE key = $1`,

    // An expired key that is locked is being run again.
    removeExpired: `
      DELETE FROM ${table} WHERE key = ANY (ARRAY(
        SELECT key FROM ${table} WHERE expires_at <= now() LIMIT ${CLEANUP_BATCH} FOR UPDATE SKIP LOCKED
      ))`,
  };
}
