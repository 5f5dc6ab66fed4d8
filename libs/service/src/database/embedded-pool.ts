import { PGlite } from '@electric-sql/pglite';
import { Logger } from '@nestjs/common';
import type { PostgresClient, PostgresPool, PostgresResult } from 'nestjs-warren/postgres';

/** PostgreSQL in this process's memory. It has one connection, which borrowers get in turn. */
export class EmbeddedPool implements PostgresPool {
  private database?: PGlite;
  private lastTurn: Promise<void> = Promise.resolve();

  async connect(): Promise<PostgresClient> {
    const database = (this.database ??= start());
    const previous = this.lastTurn;
    let endTurn: () => void;
    this.lastTurn = new Promise((resolve) => (endTurn = resolve));
    await previous;
    return {
      async query(statement, values) {
        const text = typeof statement === 'string' ? statement : statement.text;
        const { rows, rowCount = null, command = '' } = await database.query(text, values);
        return { rows, rowCount, command };
      },
      release(destroy) {
        if (destroy) database.query('ROLLBACK').then(endTurn, endTurn);
        else endTurn();
      },
    };
  }

  async query(statement: string, values?: unknown[]): Promise<PostgresResult<unknown>> {
    const client = await this.connect();
    return client.query(statement, values).finally(() => client.release());
  }

  async end(): Promise<void> {
    await this.database?.close();
  }
}

function start(): PGlite {
  new Logger('Database').warn(
    'DATABASE_URL is not set, so the data is in memory and ends with this process.',
  );
  return new PGlite();
}
