import { Injectable, Logger, type OnApplicationShutdown } from '@nestjs/common';
import type { PostgresPool } from 'nestjs-warren/postgres';
import pg from 'pg';
import { ServiceConfig } from '../config.js';
import { EmbeddedPool } from './embedded-pool.js';

/** The service's PostgreSQL: the server that `DATABASE_URL` names, or else an embedded one. */
@Injectable()
export class Database implements OnApplicationShutdown {
  readonly pool: PostgresPool & Pick<EmbeddedPool, 'query' | 'end'>;

  constructor({ databaseUrl }: ServiceConfig) {
    this.pool = databaseUrl ? serverPool(databaseUrl) : new EmbeddedPool();
  }

  async query<Row>(statement: string, values?: unknown[]): Promise<Row[]> {
    return (await this.pool.query(statement, values)).rows as Row[];
  }

  /** Runs `CREATE ... IF NOT EXISTS`, which without the lock fails when two instances start together. */
  async migrate(statement: string): Promise<void> {
    await this.query(`DO $$ BEGIN PERFORM pg_advisory_xact_lock(hashtext('migrate')); ${statement}; END $$`);
  }

  onApplicationShutdown(): Promise<void> {
    return this.pool.end();
  }
}

function serverPool(connectionString: string): pg.Pool {
  const pool = new pg.Pool({ connectionString, connectionTimeoutMillis: 10_000 });
  // Unheard, the loss of an idle connection would end the process.
  return pool.on('error', (error) => new Logger(Database.name).warn(error.message));
}
