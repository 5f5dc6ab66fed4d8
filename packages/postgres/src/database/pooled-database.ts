import { RabbitError } from 'nestjs-warren';
import type { PostgresDatabase } from './database.js';
import { Lease } from './lease.js';
import type { LentClient, PostgresPool } from './pool.js';
import { Session } from './session.js';

/** They free the locks of a machine that vanished after one minute, and not after two hours. */
export const KEEPALIVES = [
  'SET LOCAL tcp_keepalives_idle = 30',
  'SET LOCAL tcp_keepalives_interval = 10',
  'SET LOCAL tcp_keepalives_count = 3',
];

/** What `pooledDatabase` needs to know of a library that runs on pg. */
export interface PooledDatabaseOptions<Transaction> extends Pick<
  PostgresDatabase<Transaction>,
  'query' | 'isTransaction'
> {
  /** The pool that the library uses. */
  readonly pool: PostgresPool;
  /** Has the library run `work` in a transaction on `client`, and on no other connection. */
  transaction<T>(client: LentClient, work: (transaction: Transaction) => Promise<T>): Promise<T>;
}

/** Makes a database of a library that runs on pg. It enforces the time limits, and checks that a commit is real. */
export function pooledDatabase<Transaction>(
  library: PooledDatabaseOptions<Transaction>,
): PostgresDatabase<Transaction> {
  return onPool(library, []);
}

/** `opening` goes ahead of the work's first statement, which spares it a round trip of its own. */
export function onPool<Transaction>(
  library: PooledDatabaseOptions<Transaction>,
  opening: string[],
): PostgresDatabase<Transaction> {
  return {
    get pool() {
      return library.pool;
    },
    query: (transaction, statement, values) => library.query(transaction, statement, values),
    isTransaction: (value) => library.isTransaction(value),

    async queryAlone(statement, values, timeout) {
      const session = await Session.open(library.pool, timeout);
      try {
        return (await session.query(statement, values)).rows;
      } finally {
        await session.close({ rollBack: false });
      }
    },

    async transaction(work, { timeout, queryTimeout }) {
      const session = await Session.open(library.pool, timeout);
      const lease = new Lease(session, queryTimeout);
      try {
        const result = await library.transaction(lease.client, (transaction) => {
          session.defer(...opening, ...KEEPALIVES);
          return lease.run(() => work(transaction));
        });
        if (lease.committed) return result;
        throw new RabbitError(
          'STORE_FAILED',
          'The transaction was not committed. Await every nested transaction inside it.',
        );
      } finally {
        await lease.close();
      }
    },
  };
}
