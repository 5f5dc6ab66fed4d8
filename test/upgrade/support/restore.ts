// Puts a fixture back with plain clients, so that none of today's code has a hand in it.
import type { ConfirmChannel } from 'amqplib';
import { Redis } from 'ioredis';
import pg from 'pg';
import { until } from '#servers';
import type { Fixture } from './fixture.js';

/** Outlasts the boot and the stored waits, so that a delayed message that came early would show. */
const LONGER_DELAY = 2000;

export async function restoreTopology(channel: ConfirmChannel, { exchanges, queues, bindings }: Fixture) {
  for (const { name, type, options } of exchanges) await channel.assertExchange(name, type, options);
  for (const { name, options } of queues) await channel.assertQueue(name, options);
  for (const { source, queue, exchange, key, arguments: args } of bindings) {
    await (queue
      ? channel.bindQueue(queue, source, key, args)
      : channel.bindExchange(exchange!, source, key, args));
  }
}

/** Resolves with the time at which each delayed message is now due, by its id. */
export async function restoreMessages(channel: ConfirmChannel, { messages, recordedAt }: Fixture) {
  const elapsed = Date.now() - recordedAt;
  const due = new Map<string, number>();
  for (const { queue, exchange, routingKey, body, properties } of messages) {
    const headers = { ...properties.headers };
    const envelope = headers['x-warren-delay'];
    if (envelope) {
      const value = envelope.due.value + elapsed + LONGER_DELAY;
      headers['x-warren-delay'] = { ...envelope, due: { ...envelope.due, value } };
      due.set(properties.messageId!, value);
    }
    channel.publish(exchange, routingKey, Buffer.from(body), { ...properties, headers });
    await channel.waitForConfirms();
    // A dead letter's count is from the queue that it left, and is only a header here.
    if (!headers['x-death']) await redeliver(channel, queue, headers['x-delivery-count']?.value ?? 0);
  }
  return due;
}

/** Raises the broker's own delivery count of the first message in a queue. */
async function redeliver(channel: ConfirmChannel, queue: string, times: number) {
  for (let count = 0; count < times; count++)
    channel.reject((await until(() => channel.get(queue))) as any, true);
}

export async function restorePostgres(url: string, { postgres, recordedAt }: Fixture) {
  const client = new pg.Client(url);
  await client.connect();
  for (const statement of postgres.schema) await client.query(statement);
  for (const [table, rows] of Object.entries(postgres.tables)) {
    await client.query(`INSERT INTO ${table} SELECT * FROM json_populate_recordset(NULL::${table}, $1)`, [
      JSON.stringify(rows),
    ]);
    await client.query(`UPDATE ${table} SET expires_at = expires_at + (now() - $1)`, [new Date(recordedAt)]);
  }
  await client.end();
}

export async function restoreRedis(url: string, { redis }: Fixture) {
  const client = new Redis(url);
  for (const { key, value, ttl } of redis) await client.set(key, value, 'PX', ttl);
  await client.quit();
}
