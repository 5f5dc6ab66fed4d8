import { Logger } from '@nestjs/common';
import {
  RabbitError,
  type IdempotencyClaim,
  type IdempotencyOutcome,
  type IdempotencyStore,
} from 'nestjs-warren';
import pg from 'pg';
import { lendTransaction } from './lend-transaction.js';
import { DEFAULT_TABLE, resolveOptions, type PostgresIdempotencyOptions, type Settings } from './options.js';
import type { PostgresPool, PostgresTransaction } from './pool.js';
import { Session } from './session.js';
import { CLEANUP_BATCH, statementsFor, type Statements } from './statements.js';
import { TransactionSlots } from './transaction-slots.js';

type Work = (transaction: PostgresTransaction) => Promise<string | undefined>;

interface ClaimRow {
  status: 'claimed' | 'duplicate' | 'busy';
  result: string | null;
}

const OWN_POOL_SIZE = 10;
const SERIALIZATION_FAILURE = '40001';
const UNDEFINED_TABLE = '42P01';

/** Keeps a message's key in the same transaction as its handler's writes, so that they happen exactly once. */
export class PostgresIdempotencyStore implements IdempotencyStore {
  private readonly settings: Settings;
  private readonly sql: Statements;
  private readonly pool: PostgresPool;
  private readonly ownPool?: pg.Pool;
  private readonly slots: TransactionSlots;
  private readonly sessions = new Set<Session>();
  private readonly runningKeys = new Set<string>();
  private tableReady?: Promise<void>;
  private cleanupTimer?: NodeJS.Timeout;
  private answered = false;
  private closed = false;

  /** Connects to nothing before the first message. */
  constructor(options: PostgresIdempotencyOptions) {
    this.settings = resolveOptions(options);
    const { pool, connectionString, table, timeout, maxTransactions } = this.settings;
    this.sql = statementsFor(table);
    if (pool) {
      this.pool = pool;
      this.slots = maxTransactions ? new TransactionSlots(maxTransactions) : TransactionSlots.of(pool);
    } else {
      const size = maxTransactions ?? OWN_POOL_SIZE;
      // One more for the clean-up, which takes no slot.
      this.ownPool = new pg.Pool({ connectionString, max: size + 1, connectionTimeoutMillis: timeout });
      this.pool = this.ownPool;
      this.slots = new TransactionSlots(size);
    }
    // An idle connection that drops is reported here, and unheard it would end the process. The pool replaces it.
    this.pool.on?.('error', () => {});
  }

  /** The SQL that creates the table, for use with `createTable: false`. */
  static migration(table: string = DEFAULT_TABLE): string {
    return statementsFor(table)
      .create.map((statement) => `${statement};\n`)
      .join('');
  }

  /** Runs `work` in a transaction that also inserts the key. */
  async runOnce(claim: IdempotencyClaim, work: Work): Promise<IdempotencyOutcome> {
    if (this.runningKeys.has(claim.key)) return { status: 'busy' };
    this.runningKeys.add(claim.key);
    try {
      await this.prepare();
      return await this.slots.run(() => this.withSession((session) => this.transact(session, claim, work)));
    } finally {
      this.runningKeys.delete(claim.key);
    }
  }

  /** Resolves once PostgreSQL has answered, and asks it nothing after that. */
  async ready(): Promise<void> {
    if (!this.answered) await this.withSession((session) => session.query('SELECT 1'));
  }

  /** Deletes the expired keys and resolves to their number. The store calls it every `cleanupInterval`. */
  async removeExpired(): Promise<number> {
    await this.prepare();
    for (let removed = 0; ;) {
      const { rowCount } = await this.withSession((session) => session.query(this.sql.removeExpired));
      removed += rowCount ?? 0;
      if (rowCount !== CLEANUP_BATCH) return removed;
    }
  }

  /** Rolls back what is still running, and ends the pool if it is the store's own. */
  async close(): Promise<void> {
    if (this.closed) return;
    this.closed = true;
    clearTimeout(this.cleanupTimer);
    // A pool does not end while a stuck handler holds one of its connections.
    for (const session of this.sessions) session.destroy(closedError());
    await this.ownPool?.end();
  }

  private async transact(session: Session, claim: IdempotencyClaim, work: Work): Promise<IdempotencyOutcome> {
    await session.begin();
    const { status, result: kept } = await this.claim(session, claim);
    if (status === 'busy') return { status };
    if (status === 'duplicate') return { status, result: kept ?? undefined };

    const result = await lendTransaction(session, this.settings.queryTimeout, work);
    if (result !== undefined) await session.query(this.sql.keepResult, [claim.key, result]);
    await session.commit();
    return { status: 'ran' };
  }

  private async claim(session: Session, { key, ttl }: IdempotencyClaim): Promise<ClaimRow> {
    try {
      const { rows } = await session.query<ClaimRow>(this.sql.claim, [key, ttl, this.sql.table]);
      return rows[0] as ClaimRow;
    } catch (error) {
      const { code } = error as { code?: string };
      // How the stricter isolation levels report an original that has just committed.
      if (code === SERIALIZATION_FAILURE) return { status: 'busy', result: null };
      if (code === UNDEFINED_TABLE) this.tableReady = undefined;
      throw error;
    }
  }

  private async prepare(): Promise<void> {
    if (!this.cleanupTimer) this.scheduleCleanup();
    if (!this.settings.createTable) return;
    await (this.tableReady ??= this.withSession((session) => this.createTable(session)).catch(
      (error: unknown) => {
        this.tableReady = undefined;
        throw error;
      },
    ));
  }

  private async createTable(session: Session): Promise<void> {
    // Looking first spares a role that may use the table but not create one.
    const found = await session.query('SELECT 1 WHERE to_regclass($1) IS NOT NULL', [this.sql.table]);
    if (found.rows.length > 0) return;
    await session.begin();
    // IF NOT EXISTS alone fails when two instances run it at the same moment.
    await session.query(`SELECT pg_advisory_xact_lock(hashtextextended('nestjs-warren: create table', 0))`);
    for (const statement of this.sql.create) await session.query(statement);
    await session.commit();
  }

  private scheduleCleanup(): void {
    const { cleanupInterval } = this.settings;
    if (this.closed || cleanupInterval === false) return;
    this.cleanupTimer = setTimeout(() => void this.cleanUp(), cleanupInterval).unref();
  }

  private async cleanUp(): Promise<void> {
    try {
      await this.removeExpired();
    } catch (error) {
      if (this.closed) return;
      new Logger('PostgresIdempotencyStore').warn(`Could not delete expired keys. ${String(error)}`);
    }
    this.scheduleCleanup();
  }

  private async withSession<T>(use: (session: Session) => Promise<T>): Promise<T> {
    if (this.closed) throw closedError();
    const session = await Session.open(this.pool, this.settings.timeout);
    this.answered = true;
    this.sessions.add(session);
    try {
      // The store may have closed while we waited for the connection.
      if (this.closed) throw closedError();
      return await use(session);
    } finally {
      await session.close();
      this.sessions.delete(session);
    }
  }
}

function closedError(): Error {
  return new RabbitError('CLOSED', 'The PostgresIdempotencyStore has been closed.');
}
