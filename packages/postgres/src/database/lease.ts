import { ignore, invalidOptions } from '../../../rabbitmq/src/internal.js';
import { endsTransaction, mustNotEndError } from './ends-transaction.js';
import { endedError, rolledBackError } from './errors.js';
import type { LentClient, PostgresResult, Statement } from './pool.js';
import type { Session } from './session.js';

const ROLLED_BACK: PostgresResult = { rows: [], rowCount: null, command: 'ROLLBACK' };

/**
 * Lends a session for one transaction and no longer: a handler that timed out goes on running, and by then the
 * connection may be inside another message's transaction. An ORM begins and commits through `client` too.
 */
export class Lease {
  committed = false;
  private state: 'beginning' | 'working' | 'finished' | 'ended' = 'beginning';
  private closing?: Promise<void>;
  /** Statements go one by one, since pg has deprecated queueing them. */
  private previous: Promise<unknown> = Promise.resolve();

  readonly client: LentClient = {
    query: <Row>(statement: Statement, values?: unknown[]) =>
      this.query(statement, values) as Promise<PostgresResult<Row>>,
    getTransactionStatus: () => (this.state === 'ended' ? 'I' : 'T'),
    release: () => {},
  };

  constructor(
    private readonly session: Session,
    private readonly queryTimeout: number,
  ) {}

  /** Runs the work between the ORM's BEGIN and its COMMIT. A failure rolls back before the ORM hears of it. */
  async run<T>(work: () => Promise<T>): Promise<T> {
    this.state = 'working';
    try {
      const result = await work();
      this.state = 'finished';
      return result;
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  /** Rolls back what was not committed, and gives the connection back. Never rejects. */
  close(): Promise<void> {
    this.state = 'ended';
    return (this.closing ??= this.session.close({ rollBack: !this.committed }));
  }

  private query(statement: Statement, values?: unknown[]): Promise<PostgresResult<unknown>> {
    if (typeof statement === 'object' && 'submit' in statement) {
      throw invalidOptions(
        "A cursor or a stream cannot run in a listener's transaction. Read the rows in pages.",
      );
    }
    const ending = endsTransaction(typeof statement === 'string' ? statement : statement.text);
    if (ending && this.state === 'working') return Promise.reject(mustNotEndError());
    if (ending === 'rollback') return this.close().then(() => ROLLED_BACK);
    if (this.state === 'ended') return Promise.reject(endedError());
    if (ending === 'commit') return this.commit();
    return this.inTurn(statement, values, this.state === 'beginning' ? undefined : this.queryTimeout);
  }

  /** Statements that the handler did not await still belong to its work, and go first. */
  private async commit(): Promise<PostgresResult<unknown>> {
    this.state = 'ended';
    const result = await this.inTurn('COMMIT');
    // After a failed statement, PostgreSQL answers COMMIT with a rollback and no error.
    if (result.command === 'ROLLBACK') throw rolledBackError();
    this.committed = true;
    return result;
  }

  private inTurn(
    statement: Statement,
    values?: unknown[],
    timeout?: number,
  ): Promise<PostgresResult<unknown>> {
    const answer = this.previous.then(() => {
      // Sent behind the rollback, it would be committed on its own.
      if (this.closing) throw endedError();
      return this.session.query(statement, values, timeout);
    });
    this.previous = answer.catch(ignore);
    return answer;
  }
}
