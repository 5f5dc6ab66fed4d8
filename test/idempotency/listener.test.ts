import 'reflect-metadata';
import { describe, expect, it, jest } from '@jest/globals';
import { Queue, RabbitListener, type IdempotencyStore, type MessageContext } from 'nestjs-warren';
import { PostgresIdempotencyStore, type PostgresTransaction } from 'nestjs-warren/postgres';
import { RedisIdempotencyStore } from 'nestjs-warren/redis';
import pg from 'pg';
import { startPostgres, startRedis, until } from '#servers';
import { quickRetry, useHarness } from '../../packages/rabbitmq/test/support/harness.js';
import { Inbox } from '../../packages/rabbitmq/test/support/inbox.js';
import { useServer } from './support/servers.js';

const postgres = useServer(startPostgres);
const redis = useServer(startRedis);
const harness = useHarness();
const payments = new Queue('payments');

describe.each([
  [
    'PostgreSQL',
    postgres,
    (): IdempotencyStore => new PostgresIdempotencyStore({ connectionString: postgres.url }),
  ],
  ['Redis', redis, (): IdempotencyStore => new RedisIdempotencyStore({ url: redis.url })],
])('a listener on %s', (_name, server, openStore) => {
  it('holds its messages while the store is down, says so, and uses up no attempt', async () => {
    const handled = new Inbox<string>();
    class Listener {
      @RabbitListener({ queues: payments, idempotent: true, retry: false, concurrency: 1 })
      charge(id: string, { attempt }: MessageContext) {
        handled.push(`${id} on attempt ${attempt}`);
      }
    }
    const store = openStore();
    const runOnce = jest.spyOn(store, 'runOnce');
    const { template, health } = await harness.boot([Listener], { idempotencyStore: store });
    const send = (id: string) => template.convertAndSend('', 'payments', id, { messageId: id });
    await send('before');
    await handled.take(1);
    await runOnce.mock.results[0]!.value;

    await server.kill();
    await send('before');
    await send('during');
    await until(async () => (await health.report()).problems.join().includes('idempotency store'));
    expect((await health.report()).status).toBe('down');
    expect(handled.items).toHaveLength(1);

    await server.start();
    await handled.take(2);
    await until(async () => (await health.report()).status === 'up');
    expect(handled.items).toEqual(['before on attempt 1', 'during on attempt 1']);
    expect(await harness.depth('payments.dlq')).toBe(0);
  });
});

describe('a listener that writes through context.transaction', () => {
  async function ledger(table: string) {
    const pool = new pg.Pool({ connectionString: postgres.url });
    harness.defer(() => pool.end());
    await pool.query(`CREATE TABLE ${table} (n int)`);
    return {
      pool,
      idempotencyStore: new PostgresIdempotencyStore({ pool, table: `${table}_keys` }),
      rows: async () => (await pool.query(`SELECT n FROM ${table}`)).rows.map(({ n }) => n),
    };
  }

  it('keeps the writes of the attempt that succeeded, and of no other', async () => {
    const { idempotencyStore, rows } = await ledger('attempts');
    class Listener {
      @RabbitListener({ queues: payments, idempotent: true, retry: quickRetry().build() })
      async charge(_: unknown, { transaction, attempt }: MessageContext<PostgresTransaction>) {
        await transaction.query('INSERT INTO attempts VALUES ($1)', [attempt]);
        if (attempt === 1) throw new Error('gateway down');
        if (attempt === 2) await transaction.query('SELECT 1 / 0').catch(() => {});
      }
    }
    const { template } = await harness.boot([Listener], { idempotencyStore });

    await template.convertAndSend('', 'payments', {});

    await until(async () => (await rows()).length > 0);
    expect(await rows()).toEqual([3]);
  });

  it('does not deadlock with default settings when the handler also uses the pool', async () => {
    const { pool, idempotencyStore, rows } = await ledger('burst');
    class Listener {
      @RabbitListener({ queues: payments, idempotent: true })
      async charge(n: number, { transaction }: MessageContext<PostgresTransaction>) {
        await pool.query('SELECT 1');
        await transaction.query('INSERT INTO burst VALUES ($1)', [n]);
      }
    }
    const { template } = await harness.boot([Listener], { idempotencyStore });

    await template.convertAndSendAll('', 'payments', [...Array(300).keys()]);

    await until(async () => (await rows()).length >= 300);
    expect(new Set(await rows()).size).toBe(300);
  });
});
