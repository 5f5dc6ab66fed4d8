export type { PostgresIdempotencyOptions } from './options.js';
export type { PostgresClient, PostgresPool, PostgresResult, PostgresTransaction } from './pool.js';
export { PostgresIdempotencyStore } from './store.js';
