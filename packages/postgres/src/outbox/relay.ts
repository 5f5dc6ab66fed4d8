import { AsyncLocalStorage } from 'node:async_hooks';
import { messageOf, type OutboxBroker } from 'nestjs-warren';
import { endsWithin, ignore, Log, pauseInBackground } from '../../../rabbitmq/src/internal.js';
import type { StoreDatabase } from '../database/store-database.js';
import { Cursor } from './cursor.js';
import { takeLock, type Scope } from './lock.js';
import { RelayStatements, ROUND_ROWS } from './relay-statements.js';
import { Round, type RoundResult } from './round.js';
import { Sends } from './sends.js';

/** An app may boot inside a request, whose trace and other context must not stay with the relay. */
const outsideRequests = AsyncLocalStorage.snapshot();

const SHORTEST_PAUSE = 8;
const BROKER_PAUSE = 100;
const FAILURE_PAUSE = 1000;
/** How often the relay scans from the start, to find rows that were changed by hand. */
const FULL_SCAN_INTERVAL = 30_000;
/** At shutdown, for publishing what is due, and then again for the confirms. */
const DRAIN_TIME = 1000;

/** Runs rounds: at once while there is a backlog, often after this process has written, and otherwise seldom. */
export class Relay {
  /** Why the latest look at the table failed. */
  failure?: string;
  private readonly log = new Log();
  private readonly sql: RelayStatements;
  private readonly sends: Sends;
  private readonly stopping = new AbortController();
  private cursor = new Cursor();
  private fullScanAt = 0;
  private activeAt = -Infinity;
  private longPause?: AbortController;
  private running?: Promise<void>;

  constructor(
    private readonly database: StoreDatabase,
    private readonly broker: OutboxBroker,
    private readonly scope: Scope,
    private readonly pollInterval: number,
  ) {
    this.sql = new RelayStatements(scope.table, scope.source);
    this.sends = new Sends(broker, this.wake);
  }

  start(): void {
    this.running = outsideRequests(() => this.run());
  }

  /** Tells the relay that there will soon be work. It starts no timer, since it is called inside requests. */
  readonly wake = (): void => {
    this.activeAt = performance.now();
    this.longPause?.abort();
  };

  /** Publishes what is due for a moment longer, so that it need not wait for the next instance. */
  async stop(): Promise<void> {
    this.stopping.abort();
    this.wake();
    await this.running;
  }

  private async run(): Promise<void> {
    const { signal } = this.stopping;
    while (!signal.aborted) {
      try {
        await this.step();
      } catch (error) {
        if (this.failure === undefined && !signal.aborted)
          this.log.write('error', `The outbox's relay failed, and keeps trying: ${messageOf(error)}`);
        this.failure = messageOf(error);
        // Recovery from a crash can hand out ids again, and need not change the cursor's epoch.
        this.cursor = new Cursor();
        await pauseInBackground(FAILURE_PAUSE, signal);
      }
    }
    await this.drain().catch(ignore);
  }

  private async step(): Promise<void> {
    const { signal } = this.stopping;
    await this.database.prepare();
    if (!this.mayPublish) return pauseInBackground(BROKER_PAUSE, signal);

    const wait = this.hasAnswers ? 0 : await this.timeUntilWork();
    const result = wait <= 0 ? await this.round(ROUND_ROWS) : undefined;
    if (this.failure !== undefined) this.log.write('log', "The outbox's relay works again.");
    this.failure = undefined;
    if (result?.silent) {
      // Each further round would hold a connection for nothing.
      await endsWithin(FAILURE_PAUSE, Promise.race(this.sends.all.map(({ ended }) => ended)));
    } else if (!(result?.progressed && result.more)) await this.pause(wait > 0 ? wait : Infinity);
  }

  private get mayPublish(): boolean {
    return this.broker.canPublish && this.sends.hasRoom;
  }

  private get hasAnswers(): boolean {
    return this.sends.all.some(({ answer }) => answer);
  }

  private async timeUntilWork(): Promise<number> {
    const full = performance.now() >= this.fullScanAt;
    const cursor = full ? new Cursor() : this.cursor;
    const wait = await this.sql.timeUntilWork(this.database.query, cursor);
    if (full) this.fullScanAt = performance.now() + FULL_SCAN_INTERVAL;
    if (wait <= 0) this.cursor = cursor;
    return wait;
  }

  /** Resolves to nothing if another instance is relaying. */
  private async round(limit: number): Promise<RoundResult | undefined> {
    const { database, scope, sql, sends } = this;
    const result = await database
      .transaction(async (query) => {
        if (!(await takeLock(query, scope, 'try'))) return undefined;
        return new Round(query, sql, sends, scope.timeout).run(this.cursor, limit);
      })
      .catch((error: unknown) => {
        const { length } = sends.all;
        if (length > 0 && this.failure === undefined) {
          const line = `The outbox's relay lost its transaction with ${length} messages sent. They may arrive twice, with the same messageId.`;
          this.log.write('warn', line);
        }
        throw error;
      });
    if (!result) return undefined;

    this.cursor = result.cursor;
    sends.forget(result.settled);
    if (result.progressed) this.activeAt = performance.now();
    for (const { messageId, message } of result.refusals)
      this.log.write('warn', `The outbox keeps message ${messageId}, and will try it again. ${message}`);
    return result;
  }

  /** A writer commits some time after its send, so the pauses grow with the time since the last one. */
  private async pause(longest: number): Promise<void> {
    const idle = performance.now() - this.activeAt;
    const time = Math.min(Math.max(SHORTEST_PAUSE, idle / 2), this.pollInterval, Math.ceil(longest));
    if (time > SHORTEST_PAUSE && !this.stopping.signal.aborted) this.longPause = new AbortController();
    await pauseInBackground(time, (this.longPause ?? this.stopping).signal);
    this.longPause = undefined;
  }

  private async drain(): Promise<void> {
    if (this.failure !== undefined) return;
    const end = performance.now() + DRAIN_TIME;
    while (this.mayPublish && performance.now() < end) {
      const result = await this.round(ROUND_ROWS);
      if (!(result?.progressed && result.more)) break;
    }
    if (this.broker.canPublish)
      await endsWithin(DRAIN_TIME, Promise.all(this.sends.all.map(({ ended }) => ended)));
    if (this.hasAnswers) await this.round(0);
  }
}
