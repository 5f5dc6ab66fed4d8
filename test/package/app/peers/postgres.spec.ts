import { randomUUID } from 'node:crypto';
import { afterAll, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Queue, RabbitListener, type MessageContext } from 'nestjs-warren';
import { PostgresIdempotencyStore, type PostgresTransaction } from 'nestjs-warren/postgres';
import pg from 'pg';
import { boot, rabbit } from '../support.js';

const connectionString = process.env.DATABASE_URL;
const pool = new pg.Pool({ connectionString });
afterAll(() => pool.end());

it.each([
  ["the app's pool", { pool }],
  ['a pool that the store opens', { connectionString }],
])("answers a duplicate with the first call's transaction id, on %s", async (_pool, options) => {
  @Injectable()
  class Listener {
    @RabbitListener({ queues: new Queue('postgres'), idempotent: true })
    async handle(_payload: unknown, { transaction }: MessageContext<PostgresTransaction>) {
      return (await transaction.query('SELECT txid_current() AS id')).rows[0];
    }
  }
  // The apps share the database, so each has its own table.
  const idempotencyStore = new PostgresIdempotencyStore({ ...options, table: randomUUID() });
  const { template } = await boot({ imports: [rabbit({ idempotencyStore })], providers: [Listener] });
  const call = (messageId: string) => template.convertSendAndReceive('', 'postgres', {}, { messageId });

  const first = await call('a');

  expect(await call('a')).toEqual(first);
  expect(await call('b')).not.toEqual(first);
});
