import { integer } from 'nestjs-warren';
import { z } from 'zod';
import type { PostgresDatabase } from './database.js';
import type { PostgresPool, PostgresTransaction } from './pool.js';

/** The options that the idempotency store and the outbox share. Give one of the first three. */
export interface DatabaseOptions<Transaction = PostgresTransaction> {
  /** The application's pool, which is never ended for you. */
  pool?: PostgresPool;
  /** For a private pool, which is ended at shutdown. */
  connectionString?: string;
  /** The application's ORM, such as `typeOrmDatabase(dataSource)`. */
  database?: PostgresDatabase<Transaction>;
  /** `false` leaves the table to a migration. */
  createTable?: boolean;
  /** Milliseconds to wait for a connection, and for each of our own statements: 10 s by default. */
  timeout?: number;
}

const withMethods = <T>(expected: string, ...methods: (keyof T)[]): z.ZodCustom<T, T> =>
  z.custom<T>(
    (value) => methods.every((name) => typeof (value as T | null)?.[name] === 'function'),
    expected,
  );

const shared = {
  pool: withMethods<PostgresPool>('expected a pg.Pool', 'connect').optional(),
  connectionString: z.string().min(1).optional(),
  database: withMethods<PostgresDatabase>(
    'expected an adapter, such as typeOrmDatabase(dataSource), prismaDatabase(prisma) or drizzleDatabase(db)',
    'transaction',
    'query',
    'isTransaction',
  ).optional(),
  createTable: z.boolean().default(true),
  timeout: integer(1).default(10_000),
};

export type DatabaseSettings = z.output<z.ZodObject<typeof shared>>;

/** The schema of `DatabaseOptions` together with a store's own options. */
export function withDatabaseOptions<Shape extends z.ZodRawShape>(
  own: Shape,
): z.ZodObject<typeof shared & Shape, z.core.$strict> {
  return z.strictObject({ ...shared, ...own }).refine((options) => {
    const { pool, connectionString, database } = options as DatabaseSettings;
    return [pool, connectionString, database].filter(Boolean).length === 1;
  }, 'Give exactly one of pool, connectionString and database (is an environment variable unset?)');
}
