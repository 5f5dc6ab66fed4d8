import { endedError } from './errors.js';
import type { PostgresClient, PostgresPool, PostgresResult, Statement } from './pool.js';
import { within } from './within.js';

/** Made once, since every transaction ends with it and few ever throw it. */
const RELEASED = endedError();

/** One borrowed connection. Each wait on it has a time limit. If its state is unknown, it is closed and not reused. */
export class Session {
  /** Set once the connection has been released or closed, to the error for later statements. */
  private closedWith?: Error;
  private unanswered = 0;
  private deferred: string[] = [];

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

  /** Sends statements that return no rows just before the next query, if possible in the same round trip. */
  defer(...statements: string[]): void {
    this.deferred.push(...statements);
  }

  async query(
    statement: Statement,
    values?: unknown[],
    timeout = this.timeout,
  ): Promise<PostgresResult<unknown>> {
    if (this.deferred.length === 0) return this.send(statement, values, timeout);

    const before = this.deferred.splice(0);
    // Only pg is known to take several statements in one text, and only without parameters.
    const isPg = 'escapeLiteral' in this.client;
    if (isPg && typeof statement === 'string' && !values?.length) {
      const results: unknown = await this.send([...before, statement].join(';'), undefined, timeout);
      return (results as PostgresResult[]).at(-1) as PostgresResult;
    }
    for (const text of isPg ? [before.join(';')] : before) await this.send(text, undefined, this.timeout);
    return this.send(statement, values, timeout);
  }

  /** Gives the connection back, after a rollback if one is asked for. Never rejects. */
  async close({ rollBack }: { rollBack: boolean }): Promise<void> {
    // A rollback would wait behind the statement that a timed-out handler is still running.
    if (this.unanswered > 0) this.destroy(endedError());
    if (rollBack) await this.send('ROLLBACK', undefined, this.timeout).catch(this.destroy);
    if (this.closedWith) return;
    this.closedWith = RELEASED;
    this.client.release(false);
    this.client.off?.('error', this.destroy);
  }

  private async send(
    statement: Statement,
    values: unknown[] | undefined,
    timeout: number,
  ): Promise<PostgresResult<unknown>> {
    if (this.closedWith) throw this.closedWith;
    this.unanswered++;
    try {
      return await within(timeout, this.client.query(statement, values), this.destroy);
    } finally {
      this.unanswered--;
    }
  }

  /** Drops the connection, which makes the server roll back. */
  private readonly destroy = (reason: Error): void => {
    if (this.closedWith) return;
    this.closedWith = reason;
    this.client.release(true);
  };
}
