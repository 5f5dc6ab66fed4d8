import type { IdempotencyStore, Outbox, OutboxStatus, RefusedMessage } from 'nestjs-warren';
import type { Scheduler } from '../time/scheduler.js';
import { MemoryOutbox, statusOf } from './memory-outbox.js';
import type { Refusal } from './memory-relay.js';
import { COMMITTED, Transactions } from './transactions.js';

/** What a test sees of the outboxes in memory. It can be provided in place of an injected `PostgresOutbox`. */
export interface TestOutbox {
  /** Runs `work` with a handle whose sends are published if it resolves, and dropped if it rejects. */
  transaction<T>(work: (transaction: object) => Promise<T>): Promise<T>;
  /** As `cancel` of `PostgresOutbox`. */
  cancel(messageId: string, options?: { transaction?: unknown }): Promise<boolean>;
  /** The messages that the kit's broker has refused: up to 100 by default. */
  refused(options?: { limit?: number }): Promise<RefusedMessage[]>;
  /** Tries a refused message again now, or with no id all of them. Resolves to their number. */
  retry(messageId?: string): Promise<number>;
  /** Deletes a refused message, so that the later ones of its key go on. Resolves to whether there was one. */
  discard(messageId: string): Promise<boolean>;
  /** As `status` of `PostgresOutbox`, with an `oldestAge` of 0. */
  status(): Promise<OutboxStatus>;
}

/** The outboxes of all modules on one kit. */
export class KitOutboxes implements TestOutbox {
  private readonly transactions = new Transactions();
  private readonly outboxes: MemoryOutbox[] = [];

  constructor(private readonly scheduler: Scheduler) {}

  transaction<T>(work: (transaction: object) => Promise<T>): Promise<T> {
    return this.transactions.run((_, handle) => work(handle));
  }

  async cancel(messageId: string, options: { transaction?: unknown } = {}): Promise<boolean> {
    const transaction = 'transaction' in options ? this.transactions.of(options.transaction) : COMMITTED;
    return this.outboxes.map((outbox) => outbox.cancel(messageId, transaction)).includes(true);
  }

  async refused({ limit = 100 }: { limit?: number } = {}): Promise<RefusedMessage[]> {
    return this.refusals.slice(0, limit).map(({ message }) => message);
  }

  async retry(messageId?: string): Promise<number> {
    const found = this.refusals.filter(
      ({ message }) => message.messageId === (messageId ?? message.messageId),
    );
    for (const refusal of found) refusal.retry();
    return found.length;
  }

  async discard(messageId: string): Promise<boolean> {
    const found = this.refusals.filter(({ message }) => message.messageId === messageId);
    for (const refusal of found) refusal.discard();
    return found.length > 0;
  }

  async status(): Promise<OutboxStatus> {
    return statusOf(this.refusals);
  }

  /** One module's outbox, and its store with the transactions that the outbox can follow. */
  replace(
    store: IdempotencyStore | undefined,
    storeIsReplaced: boolean,
  ): { outbox: Outbox; idempotencyStore?: IdempotencyStore } {
    const outbox = new MemoryOutbox(this.transactions, this.scheduler);
    this.outboxes.push(outbox);
    return { outbox, idempotencyStore: store && this.transactions.around(store, storeIsReplaced) };
  }

  private get refusals(): Refusal[] {
    return this.outboxes.flatMap(({ refusals }) => refusals);
  }
}
