export type { RedisClient, RedisIdempotencyOptions } from './options.js';
export { RedisIdempotencyStore } from './store.js';
