import {
  integer,
  parseOptions,
  type Outbox,
  type OutboxBroker,
  type OutboxEntry,
  type OutboxStatus,
  type RefusedMessage,
} from 'nestjs-warren';
import { z } from 'zod';
import { ignore, invalidOptions } from '../../../rabbitmq/src/internal.js';
import { endedError } from '../database/errors.js';
import { StoreDatabase } from '../database/store-database.js';
import { migrationOf } from '../database/table.js';
import { idColumn, insertMany, insertOne } from './insert.js';
import { readCommitted, type Scope } from './lock.js';
import { DEFAULT_TABLE, resolveOptions, type PostgresOutboxOptions, type Settings } from './options.js';
import { discardRefused, listRefused, retryRefused } from './refused.js';
import { Relay } from './relay.js';
import { readStatus } from './status.js';
import { outboxTable } from './table.js';

/** For the relay, health, and one call such as `cancel`. */
const OWN_POOL_SIZE = 3;

const listSchema = z.strictObject({ limit: integer(1).default(100) });

/** Writes messages to a table in the caller's transaction, and publishes them once that has been committed. */
export class PostgresOutbox implements Outbox {
  private readonly settings: Settings;
  private readonly table: string;
  private readonly database: StoreDatabase;
  /** The id of the transaction in which each list began. */
  private readonly listTransactions = new WeakMap<object, string>();
  private source?: string;
  private started = false;
  private relay?: Relay;
  private reading?: Promise<OutboxStatus>;

  /** Connects to nothing before the application boots. */
  constructor(options: PostgresOutboxOptions) {
    this.settings = resolveOptions(options);
    const table = outboxTable(this.settings.table);
    this.table = table.table;
    this.source = this.settings.source;
    this.database = new StoreDatabase(this.settings, {
      name: 'PostgresOutbox',
      table,
      poolSize: OWN_POOL_SIZE,
    });
  }

  /** The SQL that creates the table, for use with `createTable: false`. */
  static migration(table: string = DEFAULT_TABLE): string {
    return migrationOf(outboxTable(table));
  }

  /** Removes a delayed message that is still waiting. If it resolves to true, the message was not sent and never will be. */
  async cancel(messageId: string, options: { transaction?: unknown } = {}): Promise<boolean> {
    if (Object.keys(options).some((name) => name !== 'transaction'))
      throw invalidOptions('The second argument of cancel() is { transaction }.');
    // Written so that only the index of message ids fits.
    const statement = `
      DELETE FROM ${this.database.table}
      WHERE message_id = $2::text AND due_at IS NOT NULL AND (source, state) IS NOT DISTINCT FROM ($1::text, 'scheduled')
      RETURNING 1`;
    const values = [this.scope.source, checkedId(messageId)];
    const removed = await ('transaction' in options
      ? this.database.queryIn(options.transaction, statement, values)
      : this.database.transaction((query) => readCommitted(query).then(() => query(statement, values))));
    return removed.length > 0;
  }

  /** The messages that the broker has refused, oldest first: up to 100 by default. */
  async refused(options: { limit?: number } = {}): Promise<RefusedMessage[]> {
    return listRefused(this.database.query, this.scope, parseOptions(listSchema, options, 'refused()').limit);
  }

  /** Tries a refused message again now, or with no id all of them. Resolves to their number. */
  async retry(messageId?: string): Promise<number> {
    const id = messageId === undefined ? null : checkedId(messageId);
    return this.database
      .transaction((query) => retryRefused(query, this.scope, id))
      .finally(this.relay?.wake);
  }

  /** Deletes a refused message, so that the later ones of its key go on. Resolves to whether there was one. */
  async discard(messageId: string): Promise<boolean> {
    const id = checkedId(messageId);
    const count = await this.database.transaction((query) => discardRefused(query, this.scope, id));
    this.relay?.wake();
    return count > 0;
  }

  /** The age of the oldest due message, and the number of refused ones. Calls that overlap share one query. */
  async status(): Promise<OutboxStatus> {
    this.reading ??= readStatus(this.database.query, this.scope, this.settings.maxAge).finally(
      () => (this.reading = undefined),
    );
    const status = await this.reading;
    const failure = this.relay?.failure;
    return failure
      ? { ...status, problems: [...status.problems, `The outbox's relay fails: ${failure}`] }
      : status;
  }

  /** For the module. A database that is down does not fail the boot: the relay reports it, and keeps trying. */
  async start(broker: OutboxBroker): Promise<void> {
    if (this.started) {
      throw invalidOptions(
        'This PostgresOutbox has been started before. Create one for each RabbitModule and each application, as forRootAsync does.',
      );
    }
    this.source ??= broker.identity;
    this.started = true;
    if (this.settings.relay)
      this.relay = new Relay(this.database, broker, this.scope, this.settings.pollInterval);
    this.relay?.start();
    await this.database.prepare().catch(ignore);
  }

  /** For the module. */
  async add(entries: readonly OutboxEntry[], transaction: unknown, list?: object): Promise<void> {
    const { database, scope } = this;
    const [first] = entries;
    if (!list && entries.length === 1 && first?.delay === 0)
      await database.queryIn(transaction, ...insertOne(database.table, scope.source, first));
    else await this.addMany(entries, transaction, list ?? {});
    this.relay?.wake();
  }

  /** For the module. */
  async stop(): Promise<void> {
    await this.relay?.stop();
  }

  /** For the module. Ends the pool if it is the outbox's own. */
  async close(): Promise<void> {
    await Promise.all([this.stop(), this.database.close()]);
  }

  /** After a rollback, the pool may lend the same client to another transaction, while a list is still being read. */
  private async addMany(entries: readonly OutboxEntry[], transaction: unknown, list: object): Promise<void> {
    const { database, listTransactions, scope } = this;
    const began = listTransactions.get(list);
    const insert = insertMany(database.table, scope.source, entries, began);
    const [row] = await database.queryIn<{ xid: string }>(transaction, ...insert).catch((error: unknown) => {
      listTransactions.set(list, 'failed');
      throw error;
    });
    if (began === undefined) listTransactions.set(list, (row as { xid: string }).xid);
    else if (began !== row?.xid) throw endedError();
  }

  private get scope(): Scope {
    const { table, source, settings } = this;
    if (source !== undefined) return { table, source, timeout: settings.timeout };
    throw invalidOptions(
      'This PostgresOutbox has not been started. Give it to RabbitModule as "outbox", and use it after app.init().',
    );
  }
}

function checkedId(messageId: string): string {
  if (typeof messageId === 'string') return idColumn(messageId);
  throw invalidOptions(`A messageId is a string, but this is ${typeof messageId}.`);
}
