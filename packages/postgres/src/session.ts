import type { PostgresClient, PostgresPool, PostgresResult, PostgresTransaction } from './pool.js';

type Statement = Parameters<PostgresTransaction['query']>[0];

function within<T>(ms: number, answer: Promise<T>, onTimeout: (error: Error) => void): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      const error = new Error(`PostgreSQL did not answer within ${ms} ms.`);
      reject(error);
      onTimeout(error);
    }, ms);
    answer.finally(() => clearTimeout(timer)).then(resolve, reject);
  });
}

/** One borrowed connection. No wait on it is endless, and it never goes back to the pool in doubt. */
export class Session {
  /** Why the connection is no longer ours. */
  private gone?: Error;
  private unanswered = 0;
  private inTransaction = false;

  private constructor(
    private readonly client: PostgresClient,
    private readonly timeout: number,
  ) {
    // A pool does not listen to a borrowed client, whose 'error' would then end the process.
    client.on?.('error', this.destroy);
  }

  static async open(pool: PostgresPool, timeout: number): Promise<Session> {
    const connecting = pool.connect();
    const giveBackLate = (): void =>
      void connecting.then(
        (client) => client.release(),
        () => {},
      );
    return new Session(await within(timeout, connecting, giveBackLate), timeout);
  }

  async query<Row>(
    statement: Statement,
    values?: unknown[],
    timeout = this.timeout,
  ): Promise<PostgresResult<Row>> {
    if (this.gone) throw this.gone;
    this.unanswered++;
    try {
      return (await within(
        timeout,
        this.client.query(statement, values),
        this.destroy,
      )) as PostgresResult<Row>;
    } finally {
      this.unanswered--;
    }
  }

  async begin(): Promise<void> {
    this.inTransaction = true;
    await this.query('BEGIN');
  }

  async commit(): Promise<void> {
    const { command } = await this.query('COMMIT');
    this.inTransaction = false;
    // After a failed statement, PostgreSQL answers COMMIT with a rollback and no error.
    if (command === 'ROLLBACK') {
      throw new Error(
        'PostgreSQL rolled the transaction back, because a statement in it had failed. ' +
          'Let that error out of the handler, or guard the statement with a savepoint.',
      );
    }
  }

  /** Rolls back what was not committed, and gives the connection back. Never rejects. */
  async close(): Promise<void> {
    // A rollback would wait behind the statement that a timed-out handler is still running.
    if (this.unanswered > 0) this.destroy(new Error('The transaction was abandoned.'));
    if (this.inTransaction) await this.query('ROLLBACK').catch(this.destroy);
    this.release(new Error('The connection is back in the pool.'), false);
  }

  /** Drops the connection, which makes the server roll back. */
  readonly destroy = (reason: Error): void => this.release(reason, true);

  private release(reason: Error, destroy: boolean): void {
    if (this.gone) return;
    this.gone = reason;
    this.client.release(destroy);
    if (!destroy) this.client.off?.('error', this.destroy);
  }
}
