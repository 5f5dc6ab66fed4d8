import { PrismaPg } from '@prisma/adapter-pg';
import { sql as drizzleSql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { integer, pgTable } from 'drizzle-orm/pg-core';
import { Kysely, PostgresDialect, sql as kyselySql } from 'kysely';
import {
  drizzleDatabase,
  prismaDatabase,
  typeOrmDatabase,
  type PostgresDatabase,
  type PostgresTransaction,
  type TransactionOf,
} from 'nestjs-warren/postgres';
import pg from 'pg';
import { DataSource, EntitySchema } from 'typeorm';
import { PrismaClient } from '../build/prisma/client.js';
import { kyselyDatabase } from '../examples/kysely-database.js';

/** An application's use of its driver or ORM. The compiler checks each against the handle that its adapter states. */
export interface Library<Handle = any> {
  options: { pool: pg.Pool } | { database: PostgresDatabase<Handle> };
  /** The handle that is in no transaction. */
  outside: NoInfer<Handle>;
  /** Inserts a row into `entry`, in the library's own way. */
  insert(handle: NoInfer<Handle>, n: number): PromiseLike<unknown>;
  raw(handle: NoInfer<Handle>, statement: string): PromiseLike<unknown>;
  transaction(work: (handle: NoInfer<Handle>) => Promise<unknown>): Promise<unknown>;
  nested(handle: NoInfer<Handle>, work: (handle: NoInfer<Handle>) => Promise<unknown>): Promise<unknown>;
  close(): Promise<unknown>;
}

export type OpenLibrary = (url: string, poolSize: number) => Library | Promise<Library>;

export const TABLES = 'CREATE TABLE entry (n int PRIMARY KEY); CREATE TABLE note (n int PRIMARY KEY)';

const library = <Handle>(it: Library<Handle>): Library => it;
const openPool = (connectionString: string, max: number) =>
  new pg.Pool({ connectionString, max }).on('error', () => {});

async function between(
  run: (statement: string) => Promise<unknown>,
  [begin, commit, rollBack]: string[],
  work: () => Promise<unknown>,
) {
  await run(begin!);
  try {
    await work();
  } catch (error) {
    await run(rollBack!);
    throw error;
  }
  await run(commit!);
}
const SAVEPOINT = ['SAVEPOINT s', 'RELEASE s', 'ROLLBACK TO s'];

export const openPg: OpenLibrary = (url, size) => {
  const pool = openPool(url, size);
  return library<PostgresTransaction>({
    options: { pool },
    outside: pool as PostgresTransaction,
    insert: (client, n) => client.query('INSERT INTO entry VALUES ($1)', [n]),
    raw: (client, statement) => client.query(statement),
    async transaction(work) {
      const client = await pool.connect();
      const steps = ['BEGIN', 'COMMIT', 'ROLLBACK'];
      await between(
        (it) => client.query(it),
        steps,
        () => work(client as PostgresTransaction),
      ).finally(() => client.release());
    },
    nested: (client, work) =>
      between(
        (it) => client.query(it),
        SAVEPOINT,
        () => work(client),
      ),
    close: () => pool.end(),
  });
};

const openTypeOrm: OpenLibrary = async (url, poolSize) => {
  const Entry = new EntitySchema<{ n: number }>({
    name: 'entry',
    columns: { n: { type: 'int', primary: true } },
  });
  const source = new DataSource({ type: 'postgres', url, poolSize, entities: [Entry] });
  const database = typeOrmDatabase(source);
  await source.initialize();
  return library({
    options: { database },
    outside: source.manager,
    insert: (manager, n) => manager.save(Entry, { n }),
    raw: (manager, statement) => manager.query(statement),
    transaction: (work) => source.transaction(work),
    nested: (manager, work) => manager.transaction(work),
    close: () => source.destroy(),
  });
};

export const openPrisma: OpenLibrary = (connectionString, max) => {
  // As Nest's manual has it.
  class PrismaService extends PrismaClient {}
  const prisma = new PrismaService({ adapter: new PrismaPg({ connectionString, max }) });
  return library({
    options: { database: prismaDatabase(prisma) },
    outside: prisma,
    insert: (tx, n) => tx.entry.create({ data: { n } }),
    raw: (tx, statement) => tx.$executeRawUnsafe(statement),
    transaction: (work) => prisma.$transaction(work, { maxWait: 30_000 }),
    nested: (tx, work) => tx.$transaction(work),
    close: () => prisma.$disconnect(),
  });
};

const openDrizzle: OpenLibrary = (url, size) => {
  const entry = pgTable('entry', { n: integer() });
  const db = drizzle(openPool(url, size), { schema: { entry } });
  return library({
    options: { database: drizzleDatabase(db) },
    outside: db as never,
    insert: (tx: TransactionOf<typeof db>, n) =>
      tx.query.entry.findFirst().then(() => tx.insert(entry).values({ n })),
    raw: (tx, statement) => tx.execute(drizzleSql.raw(statement)),
    transaction: (work) => db.transaction(work),
    nested: (tx, work) => tx.transaction(work),
    close: () => db.$client.end(),
  });
};

const openKysely: OpenLibrary = (url, size) => {
  type Tables = { entry: { n: number } };
  const pool = openPool(url, size);
  const db = new Kysely<Tables>({ dialect: new PostgresDialect({ pool }) });
  return library({
    options: { database: kyselyDatabase<Tables>(pool) },
    outside: db as never,
    insert: (trx, n) => trx.insertInto('entry').values({ n }).execute(),
    raw: (trx, statement) => kyselySql.raw(statement).execute(trx),
    transaction: (work) => db.transaction().execute(work),
    nested: (trx, work) =>
      between(
        (it) => kyselySql.raw(it).execute(trx),
        SAVEPOINT,
        () => work(trx),
      ),
    close: () => pool.end(),
  });
};

export const libraries = {
  pg: openPg,
  TypeORM: openTypeOrm,
  Prisma: openPrisma,
  Drizzle: openDrizzle,
  Kysely: openKysely,
};
