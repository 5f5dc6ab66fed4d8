import pg from 'pg';
import type { PostgresDatabase } from '../database/database.js';
import { endedError, NO_ACTIVE_TRANSACTION, sqlState } from '../database/errors.js';
import type { PostgresPool, PostgresTransaction } from '../database/pool.js';
import { onPool } from '../database/pooled-database.js';

export function pgDatabase(pool: PostgresPool): PostgresDatabase<PostgresTransaction> {
  // An idle connection that drops is reported here, and with no listener it would end the process. The pool replaces it.
  pool.on?.('error', () => {});
  return onPool<PostgresTransaction>(
    {
      pool,
      query: queryClient,
      isTransaction: isClientInTransaction,
      async transaction(client, work) {
        const result = await work(client);
        await client.query('COMMIT');
        return result;
      },
    },
    ['BEGIN'],
  );
}

export async function queryClient(
  client: PostgresTransaction,
  statement: string,
  values: unknown[],
): Promise<unknown[]> {
  const { readyForQuery, pipeline } = client as { readyForQuery?: boolean; pipeline?: boolean };
  if (readyForQuery === false && !pipeline)
    return queryInTurn(client as unknown as pg.Client, statement, values);
  return (await client.query(statement, values)).rows;
}

/** A busy client may be running a ROLLBACK. A statement queued behind that would be committed on its own. */
function queryInTurn(client: pg.Client, statement: string, values: unknown[]): Promise<unknown[]> {
  return new Promise((resolve, reject) => {
    const query = new pg.Query(statement, values, (error, result) =>
      error ? reject(error) : resolve(result.rows),
    );
    const submit = query.submit.bind(query);
    watchStatus(client);
    // pg fails a query whose `submit` returns an error, and sends nothing.
    query.submit = (connection): Error | void =>
      statuses.get(client) === 'I' ? endedError() : submit(connection);
    client.query(query);
  });
}

const statuses = new WeakMap<pg.Client, unknown>();

/** Follows the server's own messages, since older versions of pg do not keep the transaction's status. */
function watchStatus(client: pg.Client): void {
  if (statuses.has(client)) return;
  statuses.set(client, client.getTransactionStatus?.());
  client.connection.prependListener('readyForQuery', ({ status }: { status: string }) => {
    statuses.set(client, status);
  });
}

export function isClientInTransaction(value: unknown): boolean | Promise<boolean> {
  const client = value as (PostgresTransaction & { getTransactionStatus?(): string | null }) | undefined;
  if (typeof client?.query !== 'function') return false;
  if (!client.getTransactionStatus) return askServer(client);
  // In a failed transaction (E), the server's own error says more than ours.
  return ['T', 'E'].includes(client.getTransactionStatus() ?? '');
}

/** For older versions of pg, and other clients. Only a transaction can have a savepoint. */
async function askServer(client: PostgresTransaction): Promise<boolean> {
  try {
    await client.query('SAVEPOINT warren_check');
    // An ORM's handle also has `query`, but answers in another shape.
    return Array.isArray((await client.query('RELEASE SAVEPOINT warren_check'))?.rows);
  } catch (error) {
    if (sqlState(error) === NO_ACTIVE_TRANSACTION) return false;
    throw error;
  }
}
