import 'reflect-metadata';
import { expect, it } from '@jest/globals';
import { execa } from 'execa';
import { Queue } from 'nestjs-warren';
import pg from 'pg';
import { uniformInt } from 'pure-rand/distribution/uniformInt';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';
import { startPostgres, until } from '#servers';
import { useHarness } from '../../packages/rabbitmq/test/support/harness.js';
import { useBundle } from '../setup/bundle.js';
import { useServer } from './support/servers.js';

const PAYMENTS = 2000;
const COPIES = 3;
const CONSUMERS = 3;
const KILLS = 9;
const SEED = Number(process.env.SEED ?? 1);

const postgres = useServer(startPostgres);
const harness = useHarness();
const program = useBundle('test/idempotency/support/ledger-consumer.ts');

function startConsumer(killAfterRows = Infinity) {
  const consumer = execa(process.execPath, [program], {
    env: { RABBITMQ_URL: harness.url, DATABASE_URL: postgres.url, KILL_AFTER_ROWS: `${killAfterRows}` },
    stderr: 'inherit',
    reject: false,
  });
  harness.defer(() => (consumer.kill('SIGKILL'), consumer));
  return consumer;
}

/** What the broker still holds, delivered or not, in the queue and its helper queues. */
async function unsettled(): Promise<number> {
  const { management, name } = harness.vhost;
  const queues = await management.get<{ messages?: number }[]>(`queues/${name}`);
  return queues.reduce((sum, { messages = 1 }) => sum + messages, 0);
}

it(`leaves one ledger row for each of 2,000 payments, sent three times to consumers that are killed (seed ${SEED})`, async () => {
  const random = xoroshiro128plus(SEED);
  const pool = new pg.Pool({ connectionString: postgres.url });
  harness.defer(() => pool.end());
  // No unique constraint: only the store stands between a duplicate and a second row.
  await pool.query('CREATE TABLE ledger (payment int NOT NULL)');
  const tally = async () =>
    (await pool.query('SELECT count(*)::int AS rows, count(DISTINCT payment)::int AS payments FROM ledger'))
      .rows[0];

  // Copies lie within a prefetch or two of each other, so that they meet in one process and across processes.
  const { template } = await harness.boot([new Queue('payments')]);
  const copies = Array.from({ length: PAYMENTS * COPIES }, (_, i) => ({
    payment: Math.floor(i / COPIES),
    place: i + uniformInt(random, 0, 300),
  })).sort((a, b) => a.place - b.place);
  await Promise.all(
    copies.map(({ payment }) =>
      template.convertAndSend('', 'payments', { payment }, { messageId: `${payment}` }),
    ),
  );

  const lives = Array.from({ length: KILLS }, () => uniformInt(random, 20, 200));
  await Promise.all(
    Array.from({ length: CONSUMERS }, async () => {
      for (let rows = lives.pop(); rows; rows = lives.pop()) {
        expect((await startConsumer(rows)).signal).toBe('SIGKILL');
      }
    }),
  );
  expect((await tally()).rows).toBeLessThan(PAYMENTS);
  for (let i = 0; i < CONSUMERS; i++) void startConsumer();

  await until(async () => (await tally()).payments === PAYMENTS, { timeout: 90_000, what: 'every payment' });
  await until(async () => (await unsettled()) === 0, { timeout: 60_000, what: 'every copy to be acked' });
  expect(await tally()).toEqual({ rows: PAYMENTS, payments: PAYMENTS });
}, 240_000);
