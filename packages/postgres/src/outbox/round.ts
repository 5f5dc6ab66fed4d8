import type { OutboxMessage, RabbitError } from 'nestjs-warren';
import { describeRefusal, endsWithin, isRefusal, relayBackoff } from '../../../rabbitmq/src/internal.js';
import type { Query } from '../database/store-database.js';
import type { Cursor } from './cursor.js';
import { planRound, type Chain, type Row } from './plan.js';
import type { Change, RelayStatements } from './relay-statements.js';
import type { Sends } from './sends.js';

/** How long a round waits for the broker. It holds a connection meanwhile, which may be the app's only one. */
const CONFIRM_WAIT = 250;
/** How long other instances leave a row alone whose confirm this one still waits for. */
const UNANSWERED_WAIT = 5000;
/** A round ends early when fewer keys than this are still being sent and other rows are waiting. */
const FEW_CHAINS = 20;

/** What a round has done, once its transaction is committed. */
export interface RoundResult {
  cursor: Cursor;
  /** Whether it changed any row. */
  progressed: boolean;
  /** Whether it left rows that are due. */
  more: boolean;
  /** Whether it waited for the broker and heard nothing. */
  silent: boolean;
  /** The rows whose sends are no longer needed. */
  settled: Row[];
  refusals: RabbitError[];
}

/** One transaction of the relay, under its lock: it finds rows, publishes them, and records what became of each. */
export class Round {
  private readonly confirmed: Row[] = [];
  private readonly failed: Row[] = [];
  private readonly changes: Change[] = [];
  private readonly refusals: RabbitError[] = [];

  constructor(
    private readonly query: Query,
    private readonly sql: RelayStatements,
    private readonly sends: Sends,
    /** After this many milliseconds with no statement, the lock is lost. */
    private readonly lockTime: number,
  ) {}

  /** With a `limit` of 0 it only records the answers to earlier rounds' sends. */
  async run(cursor: Cursor, limit: number): Promise<RoundResult> {
    const { query, sql, sends, confirmed, failed, changes, refusals } = this;
    const answered = sends.all.flatMap(({ row, answer }) => (answer ? [row] : []));
    const scan = await sql.scan(query, cursor, answered, limit);
    const { chains, hold, release, taken } = planRound(scan);

    const lockEnds = performance.now() + this.lockTime;
    const unsent = chains.flatMap(({ rows }) => rows).filter((row) => limit > 0 && !sends.of(row));
    const messages = await sql.messages(query, unsent);
    const inTime = await this.publish(chains, messages, lockEnds, taken === limit);

    for (const chain of chains) this.record(chain);
    this.hold(hold);
    // In this order, or the table's trigger would postpone the held rows that are about to be changed.
    await sql.change(query, changes);
    await sql.remove(query, confirmed);
    const released = await sql.release(query, release);

    const moreReady = taken < scan.ready.length || taken === limit;
    const due = Math.floor(Math.min(scan.now, ...scan.due.map((row) => row.due))) - 1;
    const seen = new Set([...scan.due, ...scan.ready].map(({ id }) => id));
    return {
      cursor: cursor.after(scan, { id: scan.ready[taken - 1]?.id ?? 0, due }, moreReady),
      progressed: confirmed.length + changes.length + released > 0,
      more: moreReady || scan.due.length > 0 || changes.length > 0,
      silent: !inTime && confirmed.length + failed.length === 0,
      settled: [...confirmed, ...failed, ...answered.filter(({ id }) => !seen.has(id))],
      refusals,
    };
  }

  /** Resolves to whether the broker answered every send in time. */
  private async publish(
    chains: readonly Chain[],
    messages: Map<number, OutboxMessage>,
    lockEnds: number,
    othersWait: boolean,
  ): Promise<boolean> {
    const wait = Math.min(CONFIRM_WAIT, this.lockTime / 2);
    // By the clock, since a process that was frozen may see a confirm before it sees its timers.
    let deadline = lockEnds;
    let active = chains.length;
    const follow = async ({ rows }: Chain): Promise<void> => {
      for (const row of rows) {
        const message = messages.get(row.id);
        const mayStart = message && performance.now() < deadline;
        const send = this.sends.of(row) ?? (mayStart && this.sends.start(row, message));
        if (!send) break;
        await send.ended;
        if (send.answer?.error || (othersWait && active < FEW_CHAINS)) break;
      }
      active--;
    };
    const inTime = await endsWithin(wait, Promise.all(chains.map(follow)));
    deadline = 0;
    messages.clear();
    return inTime;
  }

  /** The first row that was not confirmed is postponed, and the later ones are held behind it. */
  private record({ rows, rest }: Chain): void {
    const unconfirmed = rows.findIndex((row) => {
      const answer = this.sends.of(row)?.answer;
      return !answer || answer.error;
    });
    const count = unconfirmed < 0 ? rows.length : unconfirmed;
    this.confirmed.push(...rows.slice(0, count));
    const [first, ...later] = [...rows.slice(count), ...rest];
    if (!first) return;
    const send = this.sends.of(first);
    const error = send?.answer?.error;
    const next = error ? this.fail(first, error) : { wait: send ? UNANSWERED_WAIT : 0 };
    this.changes.push({ ctid: first.ctid, id: first.id, state: 'postponed', ...next });
    this.hold(later);
  }

  private hold(rows: readonly Row[]): void {
    for (const { ctid, id, state } of rows)
      if (state !== 'held') this.changes.push({ ctid, id, state: 'held' });
  }

  private fail(row: Row, error: RabbitError): Pick<Change, 'wait' | 'error'> {
    this.failed.push(row);
    if (!isRefusal(error)) return { wait: relayBackoff(0) };
    if (row.attempts === 0) this.refusals.push(error);
    return { wait: relayBackoff(row.attempts), error: describeRefusal(error) };
  }
}
