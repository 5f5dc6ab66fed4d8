import { Logger } from '@nestjs/common';
import type { IdempotencyClaim, IdempotencyOutcome, IdempotencyStore } from 'nestjs-warren';
import { ListenerClaim } from '../../../rabbitmq/src/internal.js';
import { SERIALIZATION_FAILURE, sqlState } from '../database/errors.js';
import type { PostgresTransaction } from '../database/pool.js';
import { StoreDatabase, type Query } from '../database/store-database.js';
import { migrationOf } from '../database/table.js';
import { claimKeys } from './claim-keys.js';
import { DEFAULT_TABLE, resolveOptions, type PostgresIdempotencyOptions, type Settings } from './options.js';
import { CLEANUP_BATCH, statementsFor, type Statements } from './statements.js';
import { TransactionSlots } from './transaction-slots.js';

const NAME = 'PostgresIdempotencyStore';
const OWN_POOL_SIZE = 10;

/** Keeps a message's key in the same transaction as its handler's writes, so that they happen exactly once. */
export class PostgresIdempotencyStore<Transaction = PostgresTransaction> implements IdempotencyStore {
  private readonly settings: Settings;
  private readonly sql: Statements;
  private readonly database: StoreDatabase;
  private readonly ownSlots?: TransactionSlots;
  private readonly runningKeys = new Set<string>();
  private cleanupTimer?: NodeJS.Timeout;

  /** Connects to nothing before the first message. */
  constructor(options: PostgresIdempotencyOptions<Transaction>) {
    this.settings = resolveOptions(options);
    const { connectionString, table, maxTransactions } = this.settings;
    const size = maxTransactions ?? OWN_POOL_SIZE;
    this.sql = statementsFor(table);
    // One more connection for the clean-up, which takes no slot.
    this.database = new StoreDatabase(this.settings, { name: NAME, table: this.sql, poolSize: size + 1 });
    if (maxTransactions || connectionString) this.ownSlots = new TransactionSlots(size);
  }

  /** The SQL that creates the table, for use with `createTable: false`. */
  static migration(table: string = DEFAULT_TABLE): string {
    return migrationOf(statementsFor(table));
  }

  /** Runs `work` in a transaction that also inserts the key. */
  async runOnce(
    claim: IdempotencyClaim,
    work: (transaction: Transaction) => Promise<string | undefined>,
  ): Promise<IdempotencyOutcome> {
    const [outcome] = await this.run([claim], async (_, transaction, query) => {
      const result = await work(transaction);
      if (result !== undefined) await query(this.sql.keepResult(this.database.table), [claim.key, result]);
    });
    return outcome as IdempotencyOutcome;
  }

  /** Runs `work` in one transaction that also inserts all free keys. */
  runBatch(
    claims: readonly IdempotencyClaim[],
    work: (free: readonly IdempotencyClaim[], transaction: Transaction) => Promise<void>,
  ): Promise<IdempotencyOutcome[]> {
    return this.run(claims, (free, transaction) => work(free, transaction));
  }

  /** Resolves once PostgreSQL has answered, and asks it nothing after that. */
  ready(): Promise<void> {
    return this.database.ready();
  }

  /** Deletes the expired keys and resolves to their number. The store calls it every `cleanupInterval`. */
  async removeExpired(): Promise<number> {
    for (let removed = 0; ;) {
      const [row] = await this.database.query<{ count: string }>(this.sql.removeExpired);
      const count = Number(row?.count);
      removed += count;
      if (count !== CLEANUP_BATCH) return removed;
    }
  }

  /** Rolls back what is still running, and ends the pool if it is the store's own. */
  close(): Promise<void> {
    clearTimeout(this.cleanupTimer);
    return this.database.close();
  }

  private async run(
    claims: readonly IdempotencyClaim[],
    work: (free: IdempotencyClaim[], transaction: Transaction, query: Query) => Promise<void>,
  ): Promise<IdempotencyOutcome[]> {
    if (!this.cleanupTimer) this.scheduleCleanup();
    const wanted = claims.filter(({ key }) => !this.runningKeys.has(key));
    let outcomes: Map<string, IdempotencyOutcome> | undefined;
    const transact = async (query: Query, transaction: unknown): Promise<void> => {
      outcomes = await claimKeys(query, this.sql, wanted);
      const free = wanted.filter(({ key }) => outcomes?.get(key)?.status === 'ran');
      if (free.length > 0) await work(free, transaction as Transaction, query);
    };

    for (const { key } of wanted) this.runningKeys.add(key);
    try {
      // Before the slot, so that all who wait for a database that is down fail together.
      await this.database.prepare();
      if (wanted[0]) await this.inSlot(wanted[0], () => this.database.transaction(transact));
    } catch (error) {
      // How the stricter isolation levels answer a claim whose original has just committed.
      if (outcomes || sqlState(error) !== SERIALIZATION_FAILURE) throw error;
    } finally {
      for (const { key } of wanted) this.runningKeys.delete(key);
    }
    return claims.map(({ key }) => outcomes?.get(key) ?? { status: 'busy' });
  }

  private inSlot(claim: IdempotencyClaim, task: () => Promise<void>): Promise<void> {
    const slots = this.ownSlots ?? TransactionSlots.of(this.database.pool);
    return claim instanceof ListenerClaim ? slots.runForListener(task) : slots.runForApplication(task);
  }

  private scheduleCleanup(): void {
    const { cleanupInterval } = this.settings;
    if (this.database.closed || cleanupInterval === false) return;
    this.cleanupTimer = setTimeout(() => void this.cleanUp(), cleanupInterval).unref();
  }

  private async cleanUp(): Promise<void> {
    try {
      await this.removeExpired();
    } catch (error) {
      if (this.database.closed) return;
      new Logger(NAME).warn(`Could not delete expired keys. ${String(error)}`);
    }
    this.scheduleCleanup();
  }
}
