import 'reflect-metadata';
import { readFile } from 'node:fs/promises';
import { afterAll, beforeAll, describe, expect, it, jest } from '@jest/globals';
import { MemoryIdempotencyStore, type IdempotencyStore } from 'nestjs-warren';
import { PostgresIdempotencyStore } from 'nestjs-warren/postgres';
import { RedisIdempotencyStore } from 'nestjs-warren/redis';
import { DataSource } from 'typeorm';
import { startPostgres, startRedis, until } from '#servers';
import { HandledMessage, TypeOrmIdempotencyStore } from '../../docs/examples/typeorm-store.js';
import { freshClaim, noWork, startRun } from './support/claims.js';
import { useServer } from './support/servers.js';

const postgres = useServer(startPostgres);
const redis = useServer(startRedis);
const memory = new MemoryIdempotencyStore();

/** Each call opens the store of one more instance of the same application. */
const instances: Record<string, () => IdempotencyStore | Promise<IdempotencyStore>> = {
  memory: () => memory,
  PostgreSQL: () => new PostgresIdempotencyStore({ connectionString: postgres.url }),
  Redis: () => new RedisIdempotencyStore({ url: redis.url }),
  async TypeORM() {
    const source = new DataSource({
      type: 'postgres',
      url: postgres.url,
      entities: [HandledMessage],
      synchronize: true,
    });
    await source.initialize();
    return Object.assign(new TypeOrmIdempotencyStore(source), { close: () => source.destroy() });
  },
};

describe.each(Object.entries(instances))('the %s store', (_name, open) => {
  let store: IdempotencyStore;
  let peer: IdempotencyStore;

  beforeAll(async () => {
    store = await open();
    peer = await open();
  });

  afterAll(async () => {
    await store.close?.();
    await peer.close?.();
  });

  it('runs a key once, on whichever instance', async () => {
    const claim = freshClaim();
    const work = jest.fn(noWork);

    expect(await store.runOnce(claim, work)).toEqual({ status: 'ran' });
    expect(await store.runOnce(claim, work)).toEqual({ status: 'duplicate' });
    expect(await peer.runOnce(claim, work)).toEqual({ status: 'duplicate' });
    expect(work).toHaveBeenCalledTimes(1);
  });

  it.each([
    ['an empty result', ''],
    ['a result that looks like a record', 'lease:done:'],
    ['a result with quotes and accents', `{"é":"'\\\\ 🐇"}`],
    ['a result of 1 MB', 'x'.repeat(2 ** 20)],
  ])('gives a duplicate %s', async (_what, result) => {
    const claim = freshClaim();
    await store.runOnce(claim, async () => result);
    expect(await peer.runOnce(claim, noWork)).toEqual({ status: 'duplicate', result });
  });

  it('keeps nothing when the work fails, and rethrows its error', async () => {
    const claim = freshClaim();
    const error = new Error('declined');

    await expect(store.runOnce(claim, () => Promise.reject(error))).rejects.toBe(error);
    expect(await peer.runOnce(claim, noWork)).toEqual({ status: 'ran' });
  });

  it('answers busy while the original runs, and duplicate once it has succeeded', async () => {
    const claim = freshClaim();
    const original = await startRun(store, claim);

    expect(await store.runOnce(claim, noWork)).toEqual({ status: 'busy' });
    expect(await peer.runOnce(claim, noWork)).toEqual({ status: 'busy' });
    expect(await peer.runOnce(freshClaim(), noWork)).toEqual({ status: 'ran' });

    await original.succeed('paid');
    expect(await peer.runOnce(claim, noWork)).toEqual({ status: 'duplicate', result: 'paid' });
  });

  it('lets a waiting duplicate run when the original fails', async () => {
    const claim = freshClaim();
    const original = await startRun(store, claim);
    expect(await peer.runOnce(claim, noWork)).toEqual({ status: 'busy' });

    await expect(original.fail()).rejects.toThrow();
    expect(await peer.runOnce(claim, noWork)).toEqual({ status: 'ran' });
  });

  it('runs each of 100 keys once when four deliveries race for it, and tells the others its result', async () => {
    const claims = Array.from({ length: 100 }, () => freshClaim());
    const runs: string[] = [];

    await Promise.all(
      claims.flatMap((claim) =>
        [store, peer, store, peer].map(async (instance) => {
          const work = async () => (runs.push(claim.key), claim.key);
          let outcome = await instance.runOnce(claim, work);
          while (outcome.status === 'busy') {
            await new Promise(setImmediate);
            outcome = await instance.runOnce(claim, work);
          }
          if (outcome.status === 'duplicate') expect(outcome.result).toBe(claim.key);
        }),
      ),
    );

    expect(runs.sort()).toEqual(claims.map(({ key }) => key).sort());
  });

  it('runs an expired key again, and forgets its old result', async () => {
    const { key } = freshClaim();
    await store.runOnce({ key, ttl: 50 }, async () => 'old');

    await until(async () => (await peer.runOnce({ key, ttl: 60_000 }, noWork)).status === 'ran');

    expect(await store.runOnce({ key, ttl: 60_000 }, noWork)).toEqual({ status: 'duplicate' });
  });

  it('keeps a key for ten years', async () => {
    const claim = freshClaim(10 * 365 * 86_400_000);
    await store.runOnce(claim, noWork);
    expect(await store.runOnce(claim, noWork)).toEqual({ status: 'duplicate' });
  });

  it('tells apart keys that differ in case, spacing or the last of 512 bytes', async () => {
    const long = '🐇'.repeat(127);
    for (const key of ['a', 'A', 'a ', `a'"\\%`, `${long}abcd`, `${long}abce`]) {
      expect(await store.runOnce({ key, ttl: 60_000 }, noWork)).toEqual({ status: 'ran' });
    }
  });
});

it('the manual shows the TypeORM store and the migration as they are', async () => {
  const read = (path: string) => readFile(new URL(`../../docs/${path}`, import.meta.url), 'utf8');
  const manual = await read('idempotency.md');

  expect(manual).toContain(await read('examples/typeorm-store.ts'));
  expect(manual).toContain(PostgresIdempotencyStore.migration());
});
