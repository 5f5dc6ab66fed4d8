import type { OutboxMessage } from 'nestjs-warren';
import type { Query } from '../database/store-database.js';
import { Cursor, type Moment } from './cursor.js';
import { LONGEST_CHAIN, type Row, type Scan } from './plan.js';
import { MESSAGE_COLUMNS, milliseconds } from './table.js';

/** A row's next state. */
export interface Change extends Pick<Row, 'ctid' | 'id'> {
  state: 'postponed' | 'held';
  /** For a postponed row, the milliseconds until it is due. */
  wait?: number;
  /** The broker's refusal, which counts as an attempt. */
  error?: string;
}

export const ROUND_ROWS = 1000;

const rowAs = (row: string): string =>
  `${row}.ctid, ${row}.id, ${row}.state, ${row}.ordering_key AS key, ${row}.attempts,
   date_part('epoch', ${row}.queued_at) AS "queuedAt",
   octet_length(${row}.body) + octet_length(${row}.properties) AS bytes`;
/** The id guards against a place that was used again after a row was deleted by hand. As text, it matches no index. */
const THESE_ROWS = 'ctid = ANY ($1::text[]::tid[]) AND id::text = ANY ($2::text[])';
const these = (rows: readonly Row[]): string[][] => [
  rows.map(({ ctid }) => ctid),
  rows.map(({ id }) => String(id)),
];

/** The relay's SQL, for the rows of one source. All but `timeUntilWork` run under the relay's lock. */
export class RelayStatements {
  /** The CTEs `epoch` and `start`. They use `$1` to `$3`. */
  private readonly start = `
    epoch AS MATERIALIZED (
      SELECT extract(epoch FROM pg_postmaster_start_time()) || ' ' || pg_relation_filenode($3::text::regclass) AS epoch
    ), ${Cursor.sql}`;

  constructor(
    private readonly table: string,
    private readonly source: string,
  ) {}

  /** Milliseconds until the next row is due: at most 0 if one is, and infinite if there is none. */
  async timeUntilWork(query: Query, cursor: Cursor): Promise<number> {
    const [row] = await query<{ wait: string | null }>(
      `WITH ${this.start}
       SELECT coalesce(
         (SELECT 0 ${this.readyRows()} LIMIT 1),
         (SELECT ${milliseconds('due_at - statement_timestamp()')} ${this.timedRows('')} LIMIT 1)
       )::text AS wait`,
      [this.source, JSON.stringify(cursor), this.table],
    );
    return Number(row?.wait ?? Infinity);
  }

  /** `answered` are postponed rows to take whether they are due or not. */
  async scan(
    query: Query,
    cursor: Cursor,
    answered: readonly Pick<Row, 'id' | 'key'>[],
    limit: number,
  ): Promise<Scan & Moment & { now: number }> {
    const { table } = this;
    const dueRow = `${rowAs('o')}, ${milliseconds('due_at')} AS due`;
    const [row] = await query<{ scan: string }>(
      `WITH ${this.start}, ready AS MATERIALIZED (
         SELECT ${rowAs('o')} ${this.readyRows()} LIMIT $5::int
       ), keys AS MATERIALIZED (
         SELECT key, min(id) AS first FROM ready WHERE key IS NOT NULL GROUP BY key
       ), answered AS MATERIALIZED (
         SELECT found.* FROM json_to_recordset($4::text::json) AS a (id bigint, key text), LATERAL (
           SELECT ${dueRow} FROM ${table} o
           WHERE source = $1::text AND state = 'postponed' AND held_key = coalesce(a.key, '') AND id = a.id LIMIT 1
         ) found
       ), due AS MATERIALIZED (
         SELECT * FROM answered
         UNION ALL
         SELECT * FROM (SELECT ${dueRow} ${this.timedRows('AND due_at <= statement_timestamp()')} LIMIT $5::int) timed
         WHERE id NOT IN (SELECT id FROM answered)
       ), held AS MATERIALIZED (
         SELECT least(${LONGEST_CHAIN}, 2 + ${ROUND_ROWS} / (count(key) + 1)) AS most FROM due WHERE state = 'postponed'
       )
       SELECT json_build_object(
         'epoch', (SELECT epoch FROM epoch), 'snapshot', pg_current_snapshot()::text, 'xid', pg_current_xact_id()::text,
         'now', ${milliseconds('statement_timestamp()')}, 'heldLimit', (SELECT most FROM held),
         'ready', ARRAY(SELECT ready FROM ready),
         'postponedKeys', ARRAY(SELECT key FROM keys WHERE (
           SELECT true FROM ${table} WHERE source = $1::text AND state = 'postponed' AND held_key = keys.key AND id < keys.first
           ORDER BY id DESC LIMIT 1
         )),
         'due', ARRAY(SELECT d FROM (
           SELECT due.*, ARRAY(SELECT h FROM (
             SELECT ${rowAs('o')} FROM ${table} o
             WHERE due.state = 'postponed' AND source = $1::text AND state = 'held' AND held_key = due.key AND id > due.id
             ORDER BY id LIMIT (SELECT most FROM held)
           ) h) AS held FROM due
         ) d)
       )::text AS scan`,
      [this.source, JSON.stringify(cursor), table, JSON.stringify(answered), limit],
    );
    return JSON.parse((row as { scan: string }).scan) as Scan & Moment & { now: number };
  }

  /** The rows' messages, by id. */
  async messages(query: Query, rows: readonly Row[]): Promise<Map<number, OutboxMessage>> {
    if (rows.length === 0) return new Map();
    const found = await query<Record<keyof OutboxMessage | 'id', string>>(
      `SELECT id::text, exchange, routing_key AS "routingKey", mandatory::text,
              encode(properties, 'base64') AS properties, encode(body, 'base64') AS body
       FROM ${this.table} WHERE ${THESE_ROWS}`,
      these(rows),
    );
    return new Map(
      found.map(({ id, exchange, routingKey, mandatory, properties, body }) => [
        Number(id),
        {
          exchange,
          routingKey,
          mandatory: mandatory === 'true',
          properties: Buffer.from(properties, 'base64'),
          body: Buffer.from(body, 'base64'),
        },
      ]),
    );
  }

  async remove(query: Query, rows: readonly Row[]): Promise<void> {
    if (rows.length > 0) await query(`DELETE FROM ${this.table} WHERE ${THESE_ROWS}`, these(rows));
  }

  async change(query: Query, changes: readonly Change[]): Promise<void> {
    if (changes.length === 0) return;
    await query(
      `UPDATE ${this.table} o
       SET state = c.state, held_key = coalesce(o.ordering_key, ''), due_at = clock_timestamp() + c.wait * interval '1 ms',
           attempts = o.attempts + (c.error IS NOT NULL)::int, error = coalesce(c.error, o.error)
       FROM json_to_recordset($1::text::json) AS c (ctid tid, id text, state text, wait float8, error text)
       WHERE o.ctid = c.ctid AND o.id::text = c.id`,
      [JSON.stringify(changes)],
    );
  }

  /**
   * Makes scheduled rows ready, and resolves to their number. They are published only after this has been committed,
   * so a row that can still be cancelled has never been sent. A locked row is being cancelled.
   */
  async release(query: Query, rows: readonly Row[]): Promise<number> {
    if (rows.length === 0) return 0;
    const released = await query(
      `WITH due AS (
         DELETE FROM ${this.table}
         WHERE ctid = ANY (ARRAY(SELECT ctid FROM ${this.table} WHERE ${THESE_ROWS} FOR UPDATE SKIP LOCKED))
         RETURNING *
       )
       INSERT INTO ${this.table} (source, state, queued_at, ${MESSAGE_COLUMNS})
       SELECT source, 'ready', queued_at, ${MESSAGE_COLUMNS} FROM due ORDER BY due_at, id
       RETURNING 1`,
      these(rows),
    );
    return released.length;
  }

  private readyRows(): string {
    return `FROM ${this.table} o
      WHERE source = $1::text AND state = 'ready' AND held_key = '' AND id > (SELECT id FROM start) ORDER BY id`;
  }

  private timedRows(condition: string): string {
    return `FROM ${this.table} o
      WHERE source = $1::text AND due_at >= (SELECT due FROM start) ${condition} ORDER BY due_at`;
  }
}
