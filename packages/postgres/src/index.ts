export { drizzleDatabase } from './adapters/drizzle.js';
export { prismaDatabase } from './adapters/prisma.js';
export { typeOrmDatabase } from './adapters/typeorm.js';
export type { PostgresDatabase, TransactionLimits, TransactionOf } from './database/database.js';
export type {
  LentClient,
  PostgresClient,
  PostgresPool,
  PostgresResult,
  PostgresTransaction,
} from './database/pool.js';
export { pooledDatabase, type PooledDatabaseOptions } from './database/pooled-database.js';
export type { PostgresIdempotencyOptions } from './idempotency/options.js';
export { PostgresIdempotencyStore } from './idempotency/store.js';
export type { PostgresOutboxOptions } from './outbox/options.js';
export { PostgresOutbox } from './outbox/outbox.js';
