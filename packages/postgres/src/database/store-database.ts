import { RabbitError } from 'nestjs-warren';
import pg from 'pg';
import { ignore, invalidOptions } from '../../../rabbitmq/src/internal.js';
import { pgDatabase } from '../adapters/pg.js';
import type { PostgresDatabase, TransactionLimits } from './database.js';
import { FEATURE_NOT_SUPPORTED, sqlState, UNDEFINED_TABLE } from './errors.js';
import type { DatabaseSettings } from './options.js';
import { createTable, findTable, type TableDefinition } from './table.js';
import { within } from './within.js';

/** Every column that we read is cast to text, since drivers, ORMs and a pool's type parsers differ on all other types. */
type TextRow = Record<string, string | null>;

/** Runs one statement and resolves to its rows. So that all ORMs agree, cast each parameter (`$1::bytea[]`). */
export type Query = <Row extends TextRow>(statement: string, values?: unknown[]) => Promise<Row[]>;

interface Owner {
  /** The class that users know, for error messages. */
  name: string;
  table: TableDefinition;
  /** The size of the pool that `connectionString` opens. */
  poolSize: number;
}

/** What a store holds of its database: transactions with bounded waits, its table, and closing. */
export class StoreDatabase {
  closed = false;
  /**
   * The table for statements in a user's transaction. Once it has been found, the name includes its database and
   * schema, so that another connection or `search_path` cannot lead to another table of that name, which nothing reads.
   */
  table: string;
  private readonly database: PostgresDatabase;
  private readonly ownPool?: pg.Pool;
  private readonly limits: TransactionLimits;
  /** Each makes one running transaction roll back. */
  private readonly running = new Set<(reason: Error) => void>();
  private tableReady?: Promise<void>;
  private answered = false;

  /** Connects to nothing. */
  constructor(
    private readonly settings: DatabaseSettings & { queryTimeout?: number },
    private readonly owner: Owner,
  ) {
    const { pool, connectionString, database, timeout, queryTimeout = timeout } = settings;
    this.table = owner.table.table;
    this.limits = { timeout, queryTimeout };
    this.database =
      database ??
      pgDatabase(
        pool ??
          (this.ownPool = new pg.Pool({
            connectionString,
            max: owner.poolSize,
            connectionTimeoutMillis: timeout,
          })),
      );
  }

  get pool(): PostgresDatabase['pool'] {
    return this.database.pool;
  }

  /** Runs `work` in a new transaction, once the table is there. It resolves only if that was committed. */
  async transaction<T>(work: (query: Query, handle: unknown) => Promise<T>): Promise<T> {
    await this.prepare();
    return this.transact(work);
  }

  /** Runs one statement by itself, once the table is there. */
  readonly query: Query = async (statement, values = []) => {
    await this.prepare();
    if (this.closed) throw this.closedError();
    const rows = this.database.queryAlone?.(statement, values, this.limits.timeout);
    return rows ? this.watchTable(rows) : this.transact((query) => query(statement, values));
  };

  /**
   * Runs one statement in the caller's transaction, with no time limit of ours, and refuses anything else.
   * It does not wait for `prepare`, which needs a second connection while the caller may hold the last one.
   */
  async queryIn<Row extends TextRow>(
    handle: unknown,
    statement: string,
    values: unknown[] = [],
  ): Promise<Row[]> {
    // Awaited only if it must be, so that nothing can end the transaction between the check and the statement.
    const isOpen = this.database.isTransaction(handle);
    if (isOpen !== true && !(await isOpen)) throw this.notATransaction();
    if (!this.tableReady) this.prepare().catch(ignore);
    try {
      return await this.watchTable(this.database.query(handle, statement, values));
    } catch (error) {
      throw sqlState(error) === FEATURE_NOT_SUPPORTED ? this.otherDatabase(error) : error;
    }
  }

  /** Finds the table, and creates it if it is missing and `createTable` allows it. */
  async prepare(): Promise<void> {
    await (this.tableReady ??= this.findOrCreate().catch((error: unknown) => {
      this.tableReady = undefined;
      throw error;
    }));
  }

  /** Resolves once PostgreSQL has answered, and asks it nothing after that. */
  async ready(): Promise<void> {
    if (!this.answered) await this.transact((query) => query('SELECT 1'));
  }

  /** Rolls back what is still running, and ends the pool if it is our own. */
  async close(): Promise<void> {
    if (this.closed) return;
    this.closed = true;
    // A pool does not end while a stuck handler holds one of its connections.
    for (const abandon of this.running) abandon(this.closedError());
    await this.ownPool?.end();
  }

  private async transact<T>(work: (query: Query, handle: unknown) => Promise<T>): Promise<T> {
    if (this.closed) throw this.closedError();
    return this.database.transaction((handle) => {
      // It may have closed while we waited for the connection.
      if (this.closed) return Promise.reject(this.closedError());
      this.answered = true;
      const query: Query = (statement, values = []) =>
        this.watchTable(within(this.limits.timeout, this.database.query(handle, statement, values)));
      return new Promise<T>((resolve, reject) => {
        const working = work(query, handle);
        this.running.add(reject);
        void working.then(resolve, reject).then(() => this.running.delete(reject));
      });
    }, this.limits);
  }

  /** A table that has been dropped is created again by the next transaction. */
  private async watchTable<Row>(rows: Promise<unknown[]>): Promise<Row[]> {
    try {
      return (await rows) as Row[];
    } catch (error) {
      if (sqlState(error) === UNDEFINED_TABLE) this.tableReady = undefined;
      throw error;
    }
  }

  private async findOrCreate(): Promise<void> {
    const { name, table } = this.owner;
    const find = (): Promise<string | undefined> => this.transact((query) => findTable(query, table));
    // Looking first spares a role that may use the table but not create one.
    let found = await find();
    if (!found && this.settings.createTable) {
      await this.transact((query) => createTable(query, table));
      found = await find();
    }
    if (!found)
      throw new RabbitError(
        'STORE_FAILED',
        `The table ${table.table} does not exist. Run the SQL of ${name}.migration().`,
      );
    this.table = found;
  }

  private otherDatabase(cause: unknown): Error {
    const message = `"transaction" must be on the database of the ${this.owner.name}, whose table is ${this.table}.`;
    return new RabbitError('INVALID_OPTIONS', message, { cause });
  }

  private notATransaction(): Error {
    const remedy = this.settings.database
      ? 'Pass the handle that your ORM gives to the callback of a transaction, while that callback runs.'
      : `Pass a pg client after BEGIN, and not the pool. For the handle of an ORM, give ${this.owner.name} the "database" option.`;
    return invalidOptions(`"transaction" is not an open transaction. ${remedy}`);
  }

  private closedError(): Error {
    return new RabbitError('CLOSED', `The ${this.owner.name} has been closed.`);
  }
}
