import { PGlite } from '@electric-sql/pglite';
import { PGLiteSocketServer } from '@electric-sql/pglite-socket';
import { expect, it } from '@jest/globals';
import { PostgresIdempotencyStore } from 'nestjs-warren/postgres';
import pg from 'pg';
import { freePort } from '#servers';
import { freshClaim, noWork } from '../../../test/idempotency/support/claims.js';

it('runs on PGlite, through a pool of one connection', async () => {
  const db = await PGlite.create();
  const address = { host: '127.0.0.1', port: await freePort() };
  const server = new PGLiteSocketServer({ db, ...address });
  await server.start();
  const pool = new pg.Pool({ ...address, user: 'postgres', max: 1 });
  const store = new PostgresIdempotencyStore({ pool });
  try {
    await pool.query('CREATE TABLE ledger (n int)');
    const claims = Array.from({ length: 20 }, () => freshClaim());

    await Promise.allSettled(
      claims.map((claim, n) =>
        store.runOnce(claim, async (transaction) => {
          await transaction.query('INSERT INTO ledger VALUES ($1)', [n]);
          if (n % 2) throw new Error('declined');
          return `result ${n}`;
        }),
      ),
    );

    expect((await pool.query('SELECT FROM ledger')).rowCount).toBe(10);
    expect(await store.runOnce(claims[0]!, noWork)).toEqual({ status: 'duplicate', result: 'result 0' });
    expect(await store.runOnce(claims[1]!, noWork)).toEqual({ status: 'ran' });
    expect(await store.removeExpired()).toBe(0);
  } finally {
    await store.close();
    await pool.end();
    await server.stop();
    await db.close();
  }
});
