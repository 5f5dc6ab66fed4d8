import type { Outbox, OutboxBroker, OutboxEntry, OutboxStatus } from 'nestjs-warren';
import { invalidOptions } from '../../../rabbitmq/src/internal.js';
import type { Scheduler } from '../time/scheduler.js';
import { MemoryRelay, type Refusal } from './memory-relay.js';
import type { Transaction, Transactions } from './transactions.js';

/** A delayed message, from the send until it is relayed or cancelled. */
interface Scheduled {
  readonly entry: OutboxEntry;
  readonly wait: AbortController;
  /** Until this has committed, no other transaction sees the message. */
  writer?: Transaction;
  due?: boolean;
  /** Whether an open transaction has cancelled it. */
  cancelled?: boolean;
}

/** Takes the place of one module's outbox. It holds messages until their commit and the end of their delay. */
export class MemoryOutbox implements Outbox {
  private readonly scheduled = new Set<Scheduled>();
  private relay?: MemoryRelay;

  constructor(
    private readonly transactions: Transactions,
    private readonly scheduler: Scheduler,
  ) {}

  get refusals(): Refusal[] {
    return [...(this.relay?.refusals.values() ?? [])];
  }

  async start(broker: OutboxBroker): Promise<void> {
    this.relay = new MemoryRelay(broker, this.scheduler.clock);
  }

  async add(entries: readonly OutboxEntry[], transaction: unknown): Promise<void> {
    if (!this.relay) throw invalidOptions('The outbox has not been started. Call app.init() first.');
    const writer = this.transactions.of(transaction);
    for (const given of entries) {
      // The caller may reuse its Buffer once the send has resolved.
      const entry = { ...given, body: Buffer.from(given.body) };
      if (entry.delay > 0) this.schedule({ entry, wait: new AbortController(), writer });
      else writer.atEnd((committed) => committed && this.release(entry));
    }
  }

  /** Whether any message with this id was waiting. A rollback lets it wait on. */
  cancel(messageId: string, transaction: Transaction): boolean {
    const found = [...this.scheduled].filter(
      ({ entry, writer = transaction, cancelled }) =>
        entry.messageId === messageId && writer === transaction && !cancelled,
    );
    for (const it of found) {
      it.cancelled = true;
      transaction.atEnd((committed) => {
        it.cancelled = committed;
        if (committed) this.drop(it);
        else this.releaseIfDue(it);
      });
    }
    return found.length > 0;
  }

  async status(): Promise<OutboxStatus> {
    return statusOf(this.refusals);
  }

  async stop(): Promise<void> {
    for (const it of this.scheduled) this.drop(it);
  }

  async close(): Promise<void> {
    if (this.relay) this.relay.closed = true;
  }

  private schedule(it: Scheduled): void {
    this.scheduled.add(it);
    it.writer?.atEnd((committed) => (committed ? void this.waitFor(it) : this.drop(it)));
  }

  private async waitFor(it: Scheduled): Promise<void> {
    it.writer = undefined;
    await this.scheduler.delay(it.entry.delay, it.wait.signal);
    it.due = true;
    this.releaseIfDue(it);
  }

  private releaseIfDue(it: Scheduled): void {
    if (it.due && !it.cancelled && this.scheduled.delete(it)) this.release(it.entry);
  }

  private drop(it: Scheduled): void {
    this.scheduled.delete(it);
    it.wait.abort();
  }

  private release(entry: OutboxEntry): void {
    this.relay?.add(entry);
    this.scheduler.tasks.noteActivity();
  }
}

export function statusOf(refusals: readonly Refusal[]): OutboxStatus {
  const refused = refusals.length;
  const problem = `The broker has refused ${refused} of the outbox's messages. ${refusals[0]?.message.error}`;
  return { oldestAge: 0, refused, problems: refused > 0 ? [problem] : [] };
}
