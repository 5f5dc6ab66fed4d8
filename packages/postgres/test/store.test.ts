import { afterEach, beforeEach, describe, expect, it, jest } from '@jest/globals';
import {
  PostgresIdempotencyStore,
  type PostgresIdempotencyOptions,
  type PostgresTransaction,
} from 'nestjs-warren/postgres';
import pg from 'pg';
import { startPostgres, startProxy, until } from '#servers';
import { ListenerClaim } from '../../rabbitmq/src/internal.js';
import { freshClaim, noWork, startRun } from '../../../test/idempotency/support/claims.js';
import { useServer } from '../../../test/idempotency/support/servers.js';

const server = useServer(startPostgres);
const cleanups: (() => unknown)[] = [];
let admin: pg.Pool;

function openPool(config: pg.PoolConfig = {}) {
  const pool = new pg.Pool({ connectionString: server.url, ...config });
  cleanups.push(() => pool.end());
  return pool;
}

function openStore(options: PostgresIdempotencyOptions = { connectionString: server.url }) {
  const store = new PostgresIdempotencyStore(options);
  cleanups.push(() => store.close());
  return store;
}

async function openProxy() {
  const proxy = await startProxy(server.url);
  cleanups.push(() => proxy.stop());
  return proxy;
}

const hold = (store: PostgresIdempotencyStore, claim = freshClaim()) =>
  startRun<PostgresTransaction>(store, claim);
const count = async (table: string) => (await admin.query(`SELECT FROM ${table}`)).rowCount;
const WRITE = 'INSERT INTO ledger VALUES (1)';

beforeEach(async () => {
  admin = openPool().on('error', () => {});
  await admin.query('DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE TABLE ledger (n int)');
});

afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
});

describe('the transaction', () => {
  it("commits the handler's writes together with the key", async () => {
    const run = await hold(openStore());
    await run.transaction.query(WRITE);
    expect([await count('ledger'), await count('warren_idempotency')]).toEqual([0, 0]);

    await run.succeed();
    expect([await count('ledger'), await count('warren_idempotency')]).toEqual([1, 1]);
  });

  it('takes one round trip beyond the commit, and one more to keep a result', async () => {
    const pool = openPool({ max: 1 });
    const store = openStore({ pool });
    let answers = 0;
    pool.on('connect', (client: any) => client.connection.on('readyForQuery', () => answers++));
    await store.runOnce(freshClaim(), noWork);

    answers = 0;
    await store.runOnce(freshClaim(), noWork);
    expect(answers).toBe(2);

    answers = 0;
    await store.runOnce(freshClaim(), async () => 'result');
    expect(answers).toBe(3);
  });

  it('fails when the handler swallowed an SQL error, and keeps nothing', async () => {
    const run = await hold(openStore());
    await run.transaction.query(WRITE);
    await run.transaction.query('SELECT 1 / 0').catch(() => {});

    await expect(run.succeed()).rejects.toThrow('rolled the transaction back');
    expect([await count('ledger'), await count('warren_idempotency')]).toEqual([0, 0]);
  });

  it("refuses a timed-out handler, whose connection is now in another message's transaction", async () => {
    const store = openStore({ pool: openPool({ max: 1 }) });
    const timedOut = await hold(store);
    await expect(timedOut.fail()).rejects.toThrow();
    const next = await hold(store);

    await expect(timedOut.transaction.query(WRITE)).rejects.toThrow('has ended');

    await next.succeed();
    expect(await count('ledger')).toBe(0);
  });

  it('does not wait for the statements of a handler that failed, nor run them later', async () => {
    const run = await hold(openStore());
    const statements = Promise.allSettled([
      run.transaction.query('SELECT pg_sleep(600)'),
      run.transaction.query(WRITE),
    ]);

    await expect(run.fail()).rejects.toThrow('The work failed');

    expect(await statements).toMatchObject([{ status: 'rejected' }, { status: 'rejected' }]);
    expect(await count('ledger')).toBe(0);
    await admin.query(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'`);
  });

  it('commits the statements that a handler did not await', async () => {
    await openStore().runOnce(freshClaim(), async (transaction) => {
      void transaction.query(WRITE);
      void transaction.query({ text: 'INSERT INTO ledger VALUES ($1)', values: [2] });
      return undefined;
    });
    expect(await count('ledger')).toBe(2);
  });

  it('refuses every way in which a handler could end it, and nothing that only looks like one', async () => {
    const run = await hold(openStore());
    await run.transaction.query(`${WRITE}; SAVEPOINT s`);

    for (const text of [
      ...['COMMIT', ' rollback work; ', 'END', 'abort', 'COMMIT AND CHAIN', 'Rollback And No Chain'],
      ...['/* a /* b */ c */ COMMIT', "-- it's done\r\nCOMMIT -- yes", "PREPARE TRANSACTION 'x'"],
      ...[`${WRITE};COMMIT;BEGIN`, "SELECT '\\'; COMMIT", 'SELECT 1 AS a$$; END', "SELECT date'\\'; END"],
      'CREATE PROCEDURE nothing() BEGIN ATOMIC END; COMMIT',
    ]) {
      await expect(run.transaction.query({ text })).rejects.toMatchObject({
        code: 'INVALID_OPTIONS',
        message: expect.stringContaining('must not end its transaction'),
      });
    }
    for (const text of [
      ...['ROLLBACK TO s', 'rollback work /* only */ to savepoint s', 'SELECT CASE WHEN true THEN 1 END'],
      ...[`SELECT 'it''s; commit' AS "; end"`, "SELECT E'a''\\'; commit'", 'SELECT 1 -- ; commit'],
      ...['DO $$ BEGIN NULL; END $$', 'SELECT $a$ $$; end $a$', 'SELECT 1 /* /* */ ; commit */'],
      'SELECT $a$ $A$; end $a$, $€$; end $€$',
      `SELECT '€${'x'.repeat(9e6)}' AS sender`,
      'CREATE FUNCTION one() RETURNS int BEGIN ATOMIC SELECT 1; END',
    ])
      await run.transaction.query(text);

    expect(await count('ledger')).toBe(0);
    await run.succeed();
    expect(await count('ledger')).toBe(1);
  });

  it("leaves room in the server's table of locks, however large the batch", async () => {
    const claims = Array.from({ length: 20_000 }, () => freshClaim());
    await openStore().runBatch(claims, noWork);
    expect(await count('warren_idempotency')).toBe(20_000);
  });

  it('answers busy, and not with an error, when a strict isolation level meets an original that has just committed', async () => {
    const pool = openPool({ options: '-c default_transaction_isolation=serializable' });
    const claims = Array.from({ length: 200 }, () => freshClaim());
    // So late in a batch, a key has no lock, and its insert waits for the original.
    const original = await hold(openStore(), claims.at(-1));
    const outcomes = openStore({ pool }).runBatch(claims, noWork);
    await until(async () => (await count('pg_locks WHERE NOT granted')) === 1);

    await original.succeed();

    expect(await outcomes).toEqual(Array(200).fill({ status: 'busy' }));
  });

  it('has the server probe a silent client, for as long as it holds a key', async () => {
    const pool = openPool({ max: 1 });
    const statements = jest.spyOn(pg.Client.prototype, 'query');
    cleanups.push(() => statements.mockRestore());
    const run = await hold(openStore({ pool }));
    const during = await run.transaction.query('SHOW tcp_keepalives_idle');
    await run.succeed();

    expect(during.rows).toEqual([{ tcp_keepalives_idle: '30' }]);
    expect((await pool.query('SHOW tcp_keepalives_idle')).rows).not.toEqual(during.rows);
    // Any other way to change a setting makes RDS Proxy pin the session.
    expect(JSON.stringify(statements.mock.calls)).not.toMatch(/set_config|SET (?!LOCAL)/i);
  });
});

describe('the pool', () => {
  it('is not exhausted by two stores whose handlers hold one more connection and ask for a third', async () => {
    const pool = openPool();
    const stores = [openStore({ pool }), openStore({ pool, table: 'other' })];
    const work = async () => {
      const client = await pool.connect();
      await client.query('SELECT 1');
      await pool.query(WRITE);
      client.release();
      return undefined;
    };

    await Promise.all(Array.from({ length: 128 }, (_, i) => stores[i % 2]!.runOnce(freshClaim(), work)));

    expect(await count('ledger')).toBe(128);
  });

  it('is not exhausted by handlers that call the store themselves', async () => {
    const store = openStore({ pool: openPool() });
    const work = async () => (await store.runOnce(freshClaim(), noWork)).status;

    await Promise.all(Array.from({ length: 64 }, () => store.runOnce(freshClaim(), work)));

    expect(await count('warren_idempotency')).toBe(128);
  });

  it('of 2 is not exhausted by a listener beside a direct call', async () => {
    const pool = openPool({ max: 2, connectionTimeoutMillis: 5000 });
    const store = openStore({ pool });
    const work = () => pool.query(WRITE).then(noWork);
    const ofListener = (key: string) => new ListenerClaim(key, 60_000);

    await Promise.all([store.runOnce(ofListener('a'), work), store.runOnce(freshClaim(), work)]);
    await store.runOnce(ofListener('b'), () => store.runOnce(freshClaim(), noWork).then(noWork));

    expect([await count('ledger'), await count('warren_idempotency')]).toEqual([2, 4]);
  });

  it('runs as many handlers at once as maxTransactions says', async () => {
    const store = openStore({ pool: openPool(), maxTransactions: 9 });
    const runs = await Promise.all(Array.from({ length: 9 }, () => hold(store)));
    await Promise.all(runs.map((run) => run.succeed()));
    expect(await count('warren_idempotency')).toBe(9);
  });

  it("stays open after close(), which rolls back a stuck handler's writes", async () => {
    const pool = openPool({ max: 1 });
    const store = openStore({ pool });
    const stuck = await hold(store);
    await stuck.transaction.query(WRITE);

    await store.close();

    expect((await pool.query('SELECT FROM ledger')).rowCount).toBe(0);
    await expect(stuck.succeed()).rejects.toMatchObject({ code: 'CLOSED' });
  });
});

describe('a faulty link', () => {
  it('fails the run whose connection is cut, survives the loss of idle ones, and goes on', async () => {
    const proxy = await openProxy();
    const pool = openPool({ connectionString: proxy.url });
    const store = openStore({ pool });
    const claim = freshClaim();
    const run = await hold(store, claim);
    await run.transaction.query(WRITE);
    await pool.query('SELECT 1');

    proxy.cut();
    await until(() => pool.totalCount === 0);

    await expect(run.succeed()).rejects.toThrow();
    await until(async () => (await store.runOnce(claim, noWork)).status === 'ran');
    expect(await count('ledger')).toBe(0);
  });

  it('gives up on a silent server at every stage', async () => {
    const proxy = await openProxy();
    const store = openStore({
      pool: openPool({ connectionString: proxy.url }),
      timeout: 1000,
      queryTimeout: 500,
    });
    const [querying, committing] = [await hold(store), await hold(store)];
    await store.runOnce(freshClaim(), noWork);
    const work = jest.fn(noWork);

    proxy.stall();
    await Promise.all([
      expect(querying.transaction.query(WRITE)).rejects.toThrow('did not answer within 500 ms'),
      expect(committing.succeed()).rejects.toThrow('did not answer within 1000 ms'),
      // One finds an idle connection, and the other has to open one.
      expect(store.runOnce(freshClaim(), work)).rejects.toThrow('did not answer'),
      expect(store.runOnce(freshClaim(), work)).rejects.toThrow('did not answer'),
    ]);
    await expect(querying.succeed()).rejects.toThrow('did not answer');
    expect(work).not.toHaveBeenCalled();

    proxy.resume();
    expect(await store.runOnce(freshClaim(), work)).toEqual({ status: 'ran' });
  });
});

describe('the table', () => {
  it('is created once when ten instances start together', async () => {
    const outcomes = await Promise.all(
      Array.from({ length: 10 }, () => openStore().runOnce(freshClaim(), noWork)),
    );
    expect(outcomes).toEqual(Array(10).fill({ status: 'ran' }));
  });

  it('may have a schema, and any characters in its name', async () => {
    await admin.query('CREATE SCHEMA "My App"');
    await openStore({ pool: admin, table: `My App.it's "Done"; --` }).runOnce(
      freshClaim(),
      async () => 'result',
    );
    expect(await count(`"My App"."it's ""Done""; --"`)).toBe(1);
  });

  it('keeps the result of a handler that changes the search_path', async () => {
    const [store, claim] = [openStore(), freshClaim()];
    await store.runOnce(claim, (it) => it.query('SET LOCAL search_path = tenant').then(() => 'result'));
    expect(await store.runOnce(claim, noWork)).toEqual({ status: 'duplicate', result: 'result' });
  });

  it('can be left to a migration', async () => {
    const store = openStore({ pool: admin, table: 'keys', createTable: false });
    await expect(store.runOnce(freshClaim(), noWork)).rejects.toThrow('"keys" does not exist');

    await admin.query(PostgresIdempotencyStore.migration('keys'));
    expect(await store.runOnce(freshClaim(), noWork)).toEqual({ status: 'ran' });
  });

  it('needs no right to create one when it exists', async () => {
    await admin.query(`${PostgresIdempotencyStore.migration()}
      CREATE ROLE app LOGIN;
      GRANT USAGE ON SCHEMA public TO app;
      GRANT SELECT, INSERT, UPDATE, DELETE ON warren_idempotency TO app`);
    const store = openStore({ connectionString: server.url.replace('postgres@', 'app@') });
    expect(await store.runOnce(freshClaim(), noWork)).toEqual({ status: 'ran' });
  });

  it('is rid of expired keys, except one that is being run again', async () => {
    const store = openStore();
    await store.runOnce(freshClaim(), noWork);
    await admin.query(`INSERT INTO warren_idempotency SELECT n, NULL, now() FROM generate_series(0, 2500) n`);
    const again = await hold(store, { key: '0', ttl: 60_000 });

    expect(await store.removeExpired()).toBe(2500);

    await again.succeed();
    expect(await count('warren_idempotency')).toBe(2);
  });

  it('is cleaned without being asked', async () => {
    const store = openStore({ pool: admin, cleanupInterval: 20 });
    await store.runOnce(freshClaim(), noWork);
    await store.runOnce(freshClaim(100), noWork);
    await until(async () => (await count('warren_idempotency')) === 1);
  });
});

it('takes numbers as an environment variable holds them', async () => {
  const store = openStore({ pool: admin, timeout: ' 5000', maxTransactions: '2' } as object);
  await expect(store.runOnce(freshClaim(), noWork)).resolves.toEqual({ status: 'ran' });
});

it.each([
  [{}, 'exactly one of pool, connectionString and database'],
  [{ connectionString: undefined }, 'is an environment variable unset?'],
  [{ connectionString: 'x', tabel: 'x' }, 'tabel'],
  [{ connectionString: 'x', timeout: 0 }, 'timeout'],
  [{ connectionString: 'x', table: 'a.b.c' }, 'a.b.c'],
  [{ database: {} }, 'typeOrmDatabase(dataSource)'],
  [{ pool: 'x' }, 'expected a pg.Pool'],
])('refuses the options %j', (options, reason) => {
  expect(() => new PostgresIdempotencyStore(options as object)).toThrow(reason);
});
