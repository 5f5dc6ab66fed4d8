import 'reflect-metadata';
import { PrismaPg } from '@prisma/adapter-pg';
import { describe, expect, it } from '@jest/globals';
import {
  drizzleDatabase,
  PostgresIdempotencyStore,
  prismaDatabase,
  typeOrmDatabase,
} from 'nestjs-warren/postgres';
import { DataSource } from 'typeorm';
import { startPgBouncer, startPostgres, until } from '#servers';
import { freshClaim, noWork, startRun } from '../idempotency/support/claims.js';
import { useServer } from '../idempotency/support/servers.js';
import { storeContract } from '../idempotency/support/store-contract.js';
import { PrismaClient, type Prisma } from './build/prisma/client.js';
import { libraries, openPg, openPrisma } from './support/libraries.js';
import { outboxContract } from './support/outbox-contract.js';
import { useStage } from './support/stage.js';
import { transactionContract } from './support/transaction-contract.js';

const postgres = useServer(startPostgres);
const pgBouncer = useServer(() => startPgBouncer(postgres.url));

describe.each([
  ...Object.entries(libraries).map(([name, open]) => ({ name, open, entrance: postgres })),
  { name: 'pg behind PgBouncer', open: openPg, entrance: pgBouncer },
])('$name', ({ name, open, entrance }) => {
  const stage = useStage(open, postgres, entrance);

  describe('the store', () => {
    storeContract(async () => {
      const library = await open(stage.url(), 10);
      return Object.assign(new PostgresIdempotencyStore(library.options), { close: () => library.close() });
    });
  });

  describe("a handler's transaction", () => transactionContract(stage));
  describe('the outbox', () =>
    outboxContract(stage, {
      knowsItsEnd: name !== 'Kysely',
      hasOwnHandles: name !== 'Kysely' && open !== openPg,
    }));
});

describe('only on Prisma', () => {
  const stage = useStage(openPrisma, postgres);
  const hold = async () =>
    startRun<Prisma.TransactionClient>(stage.storeOn(await stage.open()), freshClaim());

  it("a handler may take longer than the 5 s of Prisma's transactions", async () => {
    const run = await hold();
    await run.transaction.$executeRaw`SELECT pg_sleep(5.1)`;
    await run.transaction.entry.create({ data: { n: 1 } });
    await run.succeed();
    expect(await stage.entries()).toEqual([1]);
  });

  it("a handler's COMMIT is also refused as a tagged template", async () => {
    const run = await hold();
    await expect(run.transaction.$executeRaw`COMMIT`).rejects.toThrow('must not end its transaction');
    await run.succeed();
  });

  it("a handler gets the client's extensions, and the stores know the size of its pool", async () => {
    const adapter = new PrismaPg({ connectionString: stage.url(), max: 7 });
    const prisma = new PrismaClient({ adapter }).$extends({
      result: { entry: { twice: { needs: { n: true }, compute: ({ n }) => 2 * n } } },
    });
    stage.defer(() => prisma.$disconnect());
    const database = prismaDatabase(prisma);
    const store = new PostgresIdempotencyStore({ database });
    stage.defer(() => store.close());
    const claim = freshClaim();

    await store.runOnce(claim, async (tx) => `${(await tx.entry.create({ data: { n: 2 } })).twice}`);

    expect(await store.runOnce(claim, noWork)).toEqual({ status: 'duplicate', result: '4' });
    expect(database.pool.options?.max).toBe(7);
  });

  it('the second half of a nested write does not land behind the rollback', async () => {
    const run = await hold();
    await stage.sql('BEGIN; LOCK entry');
    const write = Promise.allSettled([
      run.transaction.entry.create({ data: { n: 1, notes: { create: {} } } }),
    ]);
    await until(async () => (await stage.sql('SELECT FROM pg_locks WHERE NOT granted')).length > 0);

    const failing = expect(run.fail()).rejects.toThrow('The work failed');
    await stage.sql('SELECT pg_sleep(0.05); COMMIT');
    await Promise.all([failing, write]);

    expect(await stage.sql('SELECT n FROM note UNION SELECT n FROM entry')).toEqual([]);
  });
});

it("TypeORM's subscribers hear of a handler's commit and rollback, and a QueryRunner is a transaction", async () => {
  const source = await new DataSource({ type: 'postgres', url: postgres.url }).initialize();
  const database = typeOrmDatabase(source);
  const store = new PostgresIdempotencyStore({ database });
  const runner = source.createQueryRunner();
  const heard: string[] = [];
  try {
    await store.removeExpired();
    source.subscribers.push({
      afterTransactionCommit: () => void heard.push('commit'),
      afterTransactionRollback: () => void heard.push('rollback'),
    });
    await store.runOnce(freshClaim(), noWork);
    await expect((await startRun(store, freshClaim())).fail()).rejects.toThrow('The work failed');
    expect(heard).toEqual(['commit', 'rollback']);

    expect(database.isTransaction(runner)).toBe(false);
    await runner.startTransaction();
    expect(database.isTransaction(runner)).toBe(true);
  } finally {
    await store.close();
    await source.destroy();
  }
});

it.each([
  [typeOrmDatabase, 'a DataSource'],
  [prismaDatabase, 'a PrismaClient'],
  [drizzleDatabase, 'drizzle-orm/node-postgres'],
])('%p says what it needs', (adapter: (orm: any) => unknown, needed) => {
  for (const wrong of [undefined, {}]) expect(() => adapter(wrong)).toThrow(needed);
});
