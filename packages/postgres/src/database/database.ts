/** The time limits of one transaction, in milliseconds. */
export interface TransactionLimits {
  /** For getting a connection, and for beginning and ending the transaction. */
  timeout: number;
  /** For each statement in the transaction. */
  queryTimeout: number;
}

/** How the idempotency store and the outbox reach PostgreSQL. `Transaction` is the handle of your driver or ORM. */
export interface PostgresDatabase<Transaction = unknown> {
  /** The pool behind it. Stores that name the same object share its connections. It is read at first use. */
  readonly pool: { readonly options?: { readonly max?: number } };
  /**
   * Runs `work` in a new transaction. It resolves only if the transaction was committed, and rolls back if `work`
   * rejects. After that the handle must refuse statements, since a handler that timed out may still hold it.
   */
  transaction<T>(work: (transaction: Transaction) => Promise<T>, limits: TransactionLimits): Promise<T>;
  /** Runs one statement, with `values` as `$1`, `$2` and so on, and resolves to its rows. */
  query(transaction: Transaction, statement: string, values: unknown[]): Promise<unknown[]>;
  /** Runs one statement outside any transaction, within `timeout`. Without it, each gets a transaction of its own. */
  queryAlone?(statement: string, values: unknown[], timeout: number): Promise<unknown[]>;
  /** Whether `value` is a handle inside an open transaction, whoever began it. */
  isTransaction(value: unknown): boolean | Promise<boolean>;
}

/** The type of `context.transaction` for an adapter or for Drizzle's own database, as in `TransactionOf<typeof db>`. */
export type TransactionOf<Database extends { transaction: unknown }> = Database extends {
  transaction(work: (transaction: infer Transaction) => never, ...rest: never[]): unknown;
}
  ? Transaction
  : never;
