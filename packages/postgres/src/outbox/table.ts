import { tableName, type TableDefinition } from '../database/table.js';
import { lockKey } from './lock.js';

/**
 * - `scheduled`: waits for `due_at`, and can be cancelled. It is then inserted again as `ready`.
 * - `ready`: is published in the order of `id`.
 * - `postponed`: was refused, is unanswered, or has had to let other keys pass. It is taken up again at `due_at`.
 * - `held`: waits behind the one postponed row of its ordering key.
 */
export type State = 'scheduled' | 'ready' | 'postponed' | 'held';

/** The columns that a writer fills from its message. */
export const MESSAGE_COLUMNS = 'message_id, ordering_key, exchange, routing_key, mandatory, properties, body';

/** SQL for a time or an interval as a number. */
export const milliseconds = (time: string): string => `(extract(epoch FROM ${time}) * 1000)::float8`;

/** The first half of each ordering lock's key: "warr" in ASCII. */
const LOCK_CLASS = 0x77617272;

/** A trigger runs with its caller's `search_path`. The function's `SET` clause gives that back afterwards. */
const FIND_OWN_TABLE = `PERFORM set_config('search_path', quote_ident(TG_TABLE_SCHEMA), true);`;

/** The table is in users' databases: never change its shape. */
export function outboxTable(name: string): TableDefinition {
  const { table, index } = tableName(name);
  const schema = name.includes('.') ? `${tableName(name.split('.')[0] as string).table}.` : '';
  const [order, next] = [schema + index('order'), schema + index('next')];
  const isKeyed = `FOR EACH ROW WHEN (NEW.ordering_key IS NOT NULL AND NEW.state = 'ready') EXECUTE FUNCTION ${order}()`;
  return {
    table,
    create: [
      // The primary key is the only index that is sorted by id, so that stale statistics cannot mislead the planner.
      `CREATE TABLE IF NOT EXISTS ${table} (
  id bigint GENERATED ALWAYS AS IDENTITY,
  source text COLLATE "C" NOT NULL,
  state text COLLATE "C" NOT NULL,
  held_key text COLLATE "C" NOT NULL DEFAULT '',
  ordering_key text COLLATE "C",
  message_id text COLLATE "C" NOT NULL,
  exchange text NOT NULL,
  routing_key text NOT NULL,
  mandatory boolean NOT NULL,
  queued_at timestamptz NOT NULL,
  due_at timestamptz,
  attempts integer NOT NULL DEFAULT 0,
  error text,
  properties bytea NOT NULL,
  body bytea NOT NULL,
  PRIMARY KEY (source, state, held_key, id)
)`,
      `CREATE INDEX IF NOT EXISTS ${index('due_at')} ON ${table} (source, due_at) WHERE due_at IS NOT NULL`,
      `CREATE INDEX IF NOT EXISTS ${index('message_id')} ON ${table} (message_id) WHERE due_at IS NOT NULL`,
      triggerFunction(order, orderAtCommit(table)),
      triggerFunction(next, postponeNext(table)),
      `DROP TRIGGER IF EXISTS note_key ON ${table}`,
      `CREATE TRIGGER note_key BEFORE INSERT ON ${table}\n  ${isKeyed}`,
      `DROP TRIGGER IF EXISTS order_at_commit ON ${table}`,
      `CREATE CONSTRAINT TRIGGER order_at_commit AFTER INSERT ON ${table} DEFERRABLE INITIALLY DEFERRED\n  ${isKeyed}`,
      `DROP TRIGGER IF EXISTS postpone_next ON ${table}`,
      `CREATE TRIGGER postpone_next AFTER DELETE ON ${table}
  FOR EACH ROW WHEN (OLD.state = 'postponed' AND OLD.held_key <> '') EXECUTE FUNCTION ${next}()`,
    ],
  };
}

/**
 * A row with an ordering key gets its final id during the commit, under a lock on the key, so ids follow commit order.
 * By then all of the transaction's keys are known. Their locks are taken in ascending order, so writers cannot
 * deadlock, and for so short a time that all keys can share 256 of them, which cannot fill the server's lock table.
 */
function orderAtCommit(table: string): string {
  return `
DECLARE
  locks integer[] := coalesce(nullif(current_setting('warren.outbox_locks', true), ''), '{}');
  own integer := hashtext(NEW.ordering_key) & 255;
BEGIN
  IF TG_WHEN = 'BEFORE' THEN
    IF own <> ALL (locks) THEN
      PERFORM set_config('warren.outbox_locks', (locks || own)::text, true);
    END IF;
    RETURN NEW;
  END IF;
  IF locks <> '{}' THEN
    PERFORM pg_advisory_xact_lock(${LOCK_CLASS}, n) FROM unnest(locks) AS n ORDER BY n;
    PERFORM set_config('warren.outbox_locks', '', true);
  END IF;
  ${FIND_OWN_TABLE}
  UPDATE ${table} SET id = DEFAULT WHERE ctid = NEW.ctid;
  RETURN NULL;
END
`;
}

/**
 * Held rows are found only through their key's postponed row, so deleting that row postpones the first held one. The
 * relay's lock keeps a round from holding further rows behind one that is being deleted by hand.
 */
function postponeNext(table: string): string {
  const first = (state: State): string =>
    `SELECT ctid FROM ${table}
    WHERE source = OLD.source AND state = '${state}' AND held_key = OLD.held_key AND id > OLD.id ORDER BY id LIMIT 1`;
  return `
BEGIN
  PERFORM pg_advisory_xact_lock(${lockKey('OLD.source', 'TG_RELID')});
  ${FIND_OWN_TABLE}
  UPDATE ${table} SET state = 'postponed', due_at = clock_timestamp() WHERE ctid = (
    ${first('held')}
  ) AND (
    ${first('postponed')}
  ) IS NULL;
  RETURN NULL;
END
`;
}

function triggerFunction(name: string, body: string): string {
  let quote = '$$';
  while (body.includes(quote)) quote = `$_${quote.slice(1)}`;
  return `CREATE OR REPLACE FUNCTION ${name}() RETURNS trigger LANGUAGE plpgsql
  SET enable_seqscan = off SET search_path = pg_catalog AS ${quote}${body}${quote}`;
}
