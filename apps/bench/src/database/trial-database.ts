import type { ConfirmChannel } from 'amqplib';
import pg from 'pg';
import { until } from '#servers';
import { indexOf, orderMaker, type Order } from '../work/orders.js';
import { OUTBOX, type DatabaseLoadName, type Run } from '../work/work.js';
import { APPLICATION_SCHEMA } from './application.js';
import { auditArrivals, keyOf } from './arrivals.js';
import { databaseContender, PARTS, type Service } from './service.js';

const DATABASE = 'trial';
const FILL_BYTES = 2 ** 20;

async function withClient<T>(connectionString: string, use: (client: pg.Client) => Promise<T>): Promise<T> {
  const client = new pg.Client({ connectionString });
  await client.connect();
  try {
    return await use(client);
  } finally {
    await client.end();
  }
}

export function postgresVersion(url: string): Promise<string | undefined> {
  return withClient(url, async (client) => {
    const { rows } = await client.query<{ server_version: string }>('SHOW server_version');
    return rows[0]?.server_version.split(' ')[0];
  });
}

async function storeBacklog(service: Service, client: pg.Client, run: Run): Promise<void> {
  const count = run.warmUp + run.count;
  const order = orderMaker(run.body);
  if (run.keys || !service.storeAll) {
    for (let index = 0; index < count; index++)
      await service.store(client, OUTBOX, order(index), keyOf(index, run));
    return;
  }
  const step = Math.ceil(FILL_BYTES / JSON.stringify(order(0)).length);
  for (let first = 0; first < count; first += step) {
    const orders = Array.from({ length: Math.min(step, count - first) }, (_, i) => order(first + i));
    await service.storeAll(client, OUTBOX, orders);
  }
}

/** Fills the outbox through the contender's own API. The scheduled rows come first, so that they have the lowest ids. */
async function fillOutbox(client: pg.Client, run: Run): Promise<void> {
  const service = await (await databaseContender(run)).start({ ...run, outbox: 'write' });
  try {
    await client.query('BEGIN');
    if (run.scheduled) await service.schedule?.(client, orderMaker('order')(0), run.scheduled);
    await storeBacklog(service, client, run);
    await client.query('COMMIT');
  } finally {
    await service.close();
  }
  // What autovacuum and the checkpointer would otherwise do while the clock runs.
  await client.query('VACUUM ANALYZE');
  await client.query('CHECKPOINT');
}

async function expectRows(client: pg.Client, what: string, from: string, expected: number): Promise<void> {
  const { rows } = await client.query<{ count: string }>(`SELECT count(*) FROM ${from}`);
  const found = Number(rows[0]?.count);
  if (found !== expected) throw new Error(`There are ${found} ${what}, and there should be ${expected}.`);
}

async function checkTables(client: pg.Client, run: Run): Promise<void> {
  const { outbox, listener } = PARTS[run.load as DatabaseLoadName];
  const total = run.warmUp + run.count;
  if (listener === 'idempotent') {
    await expectRows(client, 'ledger rows', 'ledger', total);
    await expectRows(client, 'orders in the ledger', '(SELECT DISTINCT number FROM ledger) AS booked', total);
  }
  if (outbox) {
    const { unsent } = await databaseContender(run);
    await expectRows(client, 'unsent rows', unsent, outbox === 'write' ? total : run.scheduled);
  }
}

/** Gives `measure` a new database with the run's tables and backlog, and then checks the tables. */
export function inDatabase<T>(trial: Run, measure: (run: Run) => Promise<T>): Promise<T> {
  const serverUrl = trial.databaseUrl as string;
  const run = { ...trial, databaseUrl: new URL(`/${DATABASE}`, serverUrl).href };
  return withClient(serverUrl, async (server) => {
    await server.query(`CREATE DATABASE ${DATABASE}`);
    try {
      return await withClient(run.databaseUrl, async (client) => {
        for (const sql of [APPLICATION_SCHEMA, ...(await databaseContender(run)).schema(run)])
          await client.query(sql);
        if (run.load === 'drain') await fillOutbox(client, run);
        // Its snapshot keeps every deleted row in the table and in its indexes.
        if (run.longTransaction)
          await client.query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT txid_current()');
        const result = await measure(run);
        if (run.longTransaction) await client.query('COMMIT');
        await checkTables(client, run);
        return result;
      });
    } finally {
      // A replication slot stays active for a moment after its client has gone.
      await until(() => server.query(`DROP DATABASE ${DATABASE} WITH (FORCE)`));
    }
  });
}

/** Reads the queue that nobody reads, and throws unless it holds each order once, and each key in order. */
export async function checkArrivals(channel: ConfirmChannel, run: Run): Promise<void> {
  const { messageCount } = await channel.checkQueue(OUTBOX);
  const indexes: number[] = [];
  await channel.prefetch(run.body === 'order' ? 2000 : 20);
  await channel.consume(OUTBOX, (message) => {
    if (!message) return;
    const count = indexes.push(indexOf(JSON.parse(message.content.toString()) as Order));
    if (run.body !== 'order' || count % 500 === 0) channel.ack(message, true);
  });
  await until(() => indexes.length === messageCount, { timeout: run.timeout });
  auditArrivals(indexes, run);
}
