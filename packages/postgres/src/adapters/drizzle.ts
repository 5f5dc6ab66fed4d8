import { invalidOptions } from '../../../rabbitmq/src/internal.js';
import type { PostgresDatabase } from '../database/database.js';
import type { PostgresPool, PostgresTransaction } from '../database/pool.js';
import { pooledDatabase } from '../database/pooled-database.js';
import { isClientInTransaction, queryClient } from './pg.js';

interface Drizzle<Transaction> {
  transaction(work: (transaction: Transaction) => Promise<unknown>): Promise<unknown>;
}

/** What a database and a transaction of Drizzle run their statements on. */
interface Session {
  client: PostgresTransaction & Partial<PostgresPool>;
  transaction: <T>(this: Session, work: (transaction: never) => Promise<T>, config?: unknown) => Promise<T>;
}

const watched = new WeakSet<Session>();
/** The sessions of transactions whose callback has returned. */
const ended = new WeakSet<Session>();

const sessionOf = (value: unknown): Session | undefined =>
  (value as { _?: { session?: Session } } | undefined)?._?.session;

/** The database of Drizzle's node-postgres driver. Its transactions are Drizzle's own. */
export function drizzleDatabase<Transaction>(db: Drizzle<Transaction>): PostgresDatabase<Transaction> {
  const session = sessionOf(db);
  // A single pg.Client also has `connect`, but no count of connections.
  if (!session?.client || !('totalCount' in session.client)) {
    throw invalidOptions(
      'drizzleDatabase needs what drizzle() of "drizzle-orm/node-postgres" returns for a URL or a pg.Pool.',
    );
  }
  watchTransactions(session);
  return pooledDatabase<Transaction>({
    pool: session.client as PostgresPool,
    // The same session, with its schema and logger, on another client.
    transaction: (client, work) =>
      (Object.create(session, { client: { value: client } }) as Session).transaction(work),
    query: (transaction, statement, values) =>
      queryClient((sessionOf(transaction) as Session).client, statement, values),
    isTransaction(value) {
      const own = sessionOf(value);
      return !!own && !ended.has(own) && isClientInTransaction(own.client);
    },
  });
}

/** A `tx` keeps its client after its transaction, when the pool may already have lent that client to another. */
function watchTransactions(session: Session): void {
  if (watched.has(session)) return;
  watched.add(session);
  const { transaction } = session;
  session.transaction = function (work, config) {
    const watchedWork = async (tx: never): Promise<never> => {
      try {
        return (await work(tx)) as never;
      } finally {
        ended.add(sessionOf(tx) as Session);
      }
    };
    return transaction.call(this, watchedWork, config) as Promise<never>;
  };
}
