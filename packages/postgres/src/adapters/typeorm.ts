import { invalidOptions } from '../../../rabbitmq/src/internal.js';
import type { PostgresDatabase } from '../database/database.js';
import type { PostgresPool, PostgresTransaction } from '../database/pool.js';
import { pooledDatabase } from '../database/pooled-database.js';
import { queryClient } from './pg.js';

interface QueryRunner {
  readonly isTransactionActive: boolean;
  readonly isReleased: boolean;
  readonly manager: { transaction<T>(work: (manager: unknown) => Promise<T>): Promise<T> };
  connect(): Promise<PostgresTransaction>;
  release(): Promise<void>;
}

interface DataSource<Manager> {
  readonly manager: Manager;
  readonly options: { readonly type: string };
  readonly driver: object;
  createQueryRunner(): unknown;
}

/** A transaction is passed around as its `EntityManager` or as its `QueryRunner`. */
const runnerOf = (handle: unknown): QueryRunner | undefined =>
  ((handle as { queryRunner?: unknown } | undefined)?.queryRunner ?? handle) as QueryRunner | undefined;

/** The database of a TypeORM `DataSource`. Its transactions are `EntityManager`s. */
export function typeOrmDatabase<Manager>(dataSource: DataSource<Manager>): PostgresDatabase<Manager> {
  if (typeof dataSource?.createQueryRunner !== 'function' || dataSource.options.type !== 'postgres') {
    throw invalidOptions(`typeOrmDatabase needs a DataSource of the type "postgres".`);
  }
  return pooledDatabase<Manager>({
    get pool() {
      const { master } = dataSource.driver as { master?: PostgresPool };
      if (!master) throw invalidOptions('The DataSource is not connected. Call its initialize().');
      return master;
    },

    async transaction(client, work) {
      const runner = dataSource.createQueryRunner() as QueryRunner;
      runner.connect = () => Promise.resolve(client);
      try {
        return await runner.manager.transaction((manager) => work(manager as Manager));
      } finally {
        await runner.release();
      }
    },

    async query(handle, statement, values) {
      // The runner still calls its transaction active while the ROLLBACK is on its way. The client knows better.
      return queryClient(await (runnerOf(handle) as QueryRunner).connect(), statement, values);
    },

    isTransaction(value) {
      const runner = runnerOf(value);
      return runner?.isTransactionActive === true && !runner.isReleased;
    },
  });
}
