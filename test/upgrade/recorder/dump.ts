import { isUtf8 } from 'node:buffer';
import { connect, type GetMessage } from 'amqplib';
import { Redis } from 'ioredis';
import pg from 'pg';
import { until, type ManagementClient } from '#servers';
import type { Fixture, StoredMessage } from '../support/fixture.js';
import { typedHeaders } from './typed-headers.js';

export async function dumpBroker(url: string, management: ManagementClient) {
  const list = (kind: string) => management.get<any[]>(`${kind}/%2F`);
  const [queues, exchanges, bindings] = await Promise.all([
    list('queues'),
    list('exchanges'),
    list('bindings'),
  ]);
  const connection = await connect(url, { noDelay: true });
  const channel = await connection.createChannel();
  let received: Buffer[] = [];
  await until(async () => (await channel.checkQueue('warren.delay')).messageCount);
  (connection as any).connection.stream.on('data', (chunk: Buffer) => received.push(chunk));

  const recordedAt = Date.now();
  const messages: StoredMessage[] = [];
  for (const { name: queue } of queues) {
    for (let it: GetMessage | false; (received = []), (it = await channel.get(queue, { noAck: true }));) {
      const { exchange, routingKey } = it.fields;
      const properties = { ...it.properties, headers: typedHeaders(Buffer.concat(received)) };
      const body = isUtf8(it.content) ? it.content.toString() : it.content;
      messages.push({ queue, exchange, routingKey, properties, body });
    }
  }
  await connection.close();

  const options = ({ durable, auto_delete: autoDelete, internal, arguments: args }: any) => ({
    durable,
    autoDelete,
    internal,
    arguments: args,
  });
  return {
    broker: `RabbitMQ ${connection.connection.serverProperties.version}`,
    recordedAt,
    exchanges: exchanges
      .filter(({ name }) => name && !name.startsWith('amq.'))
      .map((it) => ({ name: it.name, type: it.type, options: options(it) })),
    queues: queues.map((it) => ({ name: it.name, options: options(it) })),
    bindings: bindings
      .filter(({ source }) => source)
      .map((it) => ({
        source: it.source,
        [it.destination_type]: it.destination,
        key: it.routing_key,
        arguments: it.arguments,
      })),
    messages,
  };
}

const TABLES = `
  SELECT attrelid::regclass::text AS name,
         string_agg(concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod),
           'COLLATE ' || nullif(attcollation::regcollation::text, '-'),
           CASE WHEN attnotnull THEN 'NOT NULL' END), ', ' ORDER BY attnum) AS columns
  FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
  WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' AND attnum > 0 GROUP BY 1`;
const INDEXES = `
  SELECT coalesce('ALTER TABLE ' || conrelid::regclass || ' ADD ' || pg_get_constraintdef(pg_constraint.oid),
                  pg_get_indexdef(indexrelid)) AS sql
  FROM pg_index LEFT JOIN pg_constraint ON conindid = indexrelid WHERE indrelid = $1::regclass`;

export async function dumpPostgres(url: string) {
  const client = new pg.Client(url);
  await client.connect();
  const dump: Fixture['postgres'] = { schema: [], tables: {} };
  for (const { name, columns } of (await client.query(TABLES)).rows) {
    const indexes = (await client.query(INDEXES, [name])).rows.map(({ sql }) => sql);
    dump.schema.push(`CREATE TABLE ${name} (${columns})`, ...indexes);
    dump.tables[name] = (await client.query(`SELECT * FROM ${name}`)).rows;
  }
  await client.end();
  return dump;
}

export async function dumpRedis(url: string) {
  const client = new Redis(url);
  const entries: Fixture['redis'] = [];
  for (const key of (await client.keys('*')).sort())
    entries.push({ key, value: (await client.get(key))!, ttl: await client.pttl(key) });
  await client.quit();
  return entries;
}
