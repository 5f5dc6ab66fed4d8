import type { Query } from '../database/store-database.js';

/** The rows of one source in one table. A holder of their lock may be silent for `timeout` milliseconds. */
export interface Scope {
  table: string;
  source: string;
  timeout: number;
}

/** The table's size changes too fast for its statistics, so the planner is left only the plans that use an index. */
const PLANNER = ['enable_seqscan', 'enable_bitmapscan', 'enable_sort', 'jit'].map((name) => `${name} = off`);

/** The key of the advisory lock on one source's rows, from SQL for the source and for the table's oid. */
export const lockKey = (source: string, oid: string): string => `hashtextextended(${source}, ${oid}::bigint)`;

/** Each statement must see all that was committed before it, whatever the database's default is. */
export async function readCommitted(query: Query): Promise<void> {
  await query('SET TRANSACTION ISOLATION LEVEL READ COMMITTED');
}

/**
 * Begins a transaction that alone may publish or change the source's due rows. With `try`, it resolves to false if
 * another has the lock. The server ends the session of a holder that is frozen, whether between two statements or
 * while it is sent a result. No setting outlives the transaction.
 */
export async function takeLock(query: Query, scope: Scope, mode: 'try' | 'wait'): Promise<boolean> {
  const limits = ['idle_in_transaction_session_timeout', 'tcp_user_timeout'].map(
    (name) => `${name} = ${scope.timeout}`,
  );
  const key = lockKey('$1::text', '$2::text::regclass::oid');
  const lock =
    mode === 'try' ? `pg_try_advisory_xact_lock(${key})` : `pg_advisory_xact_lock(${key}) IS NOT NULL`;
  await readCommitted(query);
  await query(`DO $$ BEGIN ${[...limits, ...PLANNER].map((it) => `SET LOCAL ${it};`).join(' ')} END $$`);
  const [row] = await query<{ locked: string }>(`SELECT (${lock})::text AS locked`, [
    scope.source,
    scope.table,
  ]);
  return row?.locked === 'true';
}
