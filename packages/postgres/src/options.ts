import { integer, parseOptions } from 'nestjs-warren';
import { z } from 'zod';
import type { PostgresPool } from './pool.js';

/** Give either `pool` or `connectionString`. Times are milliseconds. */
export interface PostgresIdempotencyOptions {
  /** The application's pool. The store never ends it. */
  pool?: PostgresPool;
  /** For a pool of the store's own, which it ends at shutdown. */
  connectionString?: string;
  /** `name` or `schema.name`, in exact case: `warren_idempotency` by default. */
  table?: string;
  /** `false` leaves the table to a migration. */
  createTable?: boolean;
  /** Handlers running at once: by default just under half of `pool`, or 10 with `connectionString`. */
  maxTransactions?: number;
  /** For a connection, and for each of the store's own statements: 10 s by default. */
  timeout?: number;
  /** For each statement that a handler runs in the transaction: 60 s by default. */
  queryTimeout?: number;
  /** How often expired keys are deleted: every minute by default. */
  cleanupInterval?: number | false;
}

export const DEFAULT_TABLE = 'warren_idempotency';

const positive = integer(1);

const schema = z
  .strictObject({
    pool: z
      .custom<PostgresPool>(
        (pool) => typeof (pool as PostgresPool | null)?.connect === 'function',
        'expected a pg.Pool',
      )
      .optional(),
    connectionString: z.string().min(1).optional(),
    table: z.string().default(DEFAULT_TABLE),
    createTable: z.boolean().default(true),
    maxTransactions: positive.optional(),
    timeout: positive.default(10_000),
    queryTimeout: positive.default(60_000),
    cleanupInterval: positive.or(z.literal(false)).default(60_000),
  })
  .refine(
    ({ pool, connectionString }) => !pool !== !connectionString,
    'Give either pool or connectionString',
  );

export type Settings = z.output<typeof schema>;

export function resolveOptions(options: PostgresIdempotencyOptions): Settings {
  return parseOptions(schema, options, 'PostgresIdempotencyStore');
}
