import type { Connection } from '../connection/connection.js';
import { messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { pauseInBackground } from '../support/time.js';
import type { ManagementAccess } from '../topology/declarable.js';
import type { Declarer } from './declarer.js';
import { FailingQueues } from './failing-queues.js';
import { listQueueNames } from './queue-names.js';

const INTERVAL = 20_000;
/** Between searches for new helper queues. Over AMQP, each missing one is an error in the broker's log. */
const SEARCH_INTERVAL = { management: 60_000, amqp: 6 * 3_600_000 };

interface RenewingBroker {
  readonly declarer: Declarer;
  readonly consuming: Connection;
  readonly management?: ManagementAccess;
  readonly canConsume: boolean;
  readonly closing: AbortSignal;
  readonly log: Log;
}

/**
 * Keeps an `expires` policy from deleting helper queues. A quorum queue counts only a fetch or a consumer as use,
 * and neither a publish nor a declaration.
 */
export class QueueRenewal {
  /** The helper queues that any instance may create. */
  private readonly possible = new Set<string>();
  private readonly existing = new Set<string>();
  /** The latest consumer count of each queue that has helper queues. */
  private readonly consumerCounts = new Map<string, number>();
  private readonly failing = new FailingQueues();
  private nextSearch = 0;
  /** Aborts when the connection of the latest search is lost. */
  private searchedConnection?: AbortSignal;
  private started = false;
  private warned = false;

  constructor(private readonly broker: RenewingBroker) {}

  /** Renews a queue that this instance uses. */
  add(queue: string): void {
    this.existing.add(queue);
    this.start();
  }

  /** Renews those of `helpers` that any instance creates. Every such instance consumes `owner`, if it is given. */
  watch(helpers: readonly string[], owner?: string): void {
    if (helpers.some((queue) => !this.possible.has(queue))) this.nextSearch = 0;
    for (const queue of helpers) this.possible.add(queue);
    if (owner !== undefined && !this.consumerCounts.has(owner)) this.consumerCounts.set(owner, 0);
    this.start();
  }

  async renewAll(): Promise<void> {
    const { broker, failing } = this;
    const failures: unknown[] = [];
    const failed = (error: unknown): void => void failures.push(error);
    const occupied: string[] = [];
    await this.search();
    for (const queue of this.existing) {
      // A foreign one may be a stream, and a fetch from a stream closes the connection.
      if (broker.declarer.foreign.has(queue) || failing.shouldAvoid(queue)) continue;
      const isOccupied = await failing.track(queue, (it) => this.renewIfEmpty(queue, it)).catch(failed);
      if (isOccupied) occupied.push(queue);
    }
    if (occupied.length > 0) await broker.consuming.touchQueues(occupied).catch(failed);
    if (!broker.canConsume) return;
    if (failures.length > 0 && !this.warned)
      broker.log.write(
        'warn',
        `Helper queues are not renewed against an expires policy: ${messageOf(failures[0])}`,
      );
    this.warned = failures.length > 0;
  }

  private start(): void {
    if (!this.started) void this.keepRenewing();
    this.started = true;
  }

  private async keepRenewing(): Promise<void> {
    const { broker } = this;
    for (;;) {
      await pauseInBackground(INTERVAL, broker.closing);
      if (broker.closing.aborted) return;
      if (broker.canConsume) await this.renewAll();
    }
  }

  /** An instance renews the queues that it has created, so the others must find those when it stops. */
  private async search(): Promise<void> {
    const isDue = performance.now() >= this.nextSearch || this.searchedConnection?.aborted;
    if (!(await this.hasLostConsumer()) && !isDue) return;
    this.searchedConnection = this.broker.consuming.lost;
    const listed = await listQueueNames(this.broker);
    this.nextSearch = performance.now() + SEARCH_INTERVAL[listed ? 'management' : 'amqp'];
    for (const queue of this.possible) if (listed?.has(queue) ?? true) this.existing.add(queue);
  }

  private async hasLostConsumer(): Promise<boolean> {
    let lost = false;
    for (const [queue, before] of this.consumerCounts) {
      const info = await this.broker.declarer.queueInfo(queue).catch(() => ({ consumerCount: before }));
      const count = info?.consumerCount ?? 0;
      lost ||= count < before;
      // Asking about a queue that is no longer consumed could keep it from expiring.
      if (!info || (count === 0 && before > 0)) this.consumerCounts.delete(queue);
      else this.consumerCounts.set(queue, count);
    }
    return lost;
  }

  /** Says whether the queue still needs renewing. A fetch would count as a delivery of its first message. */
  private async renewIfEmpty(queue: string, hasFailed: boolean): Promise<boolean> {
    const { declarer, consuming } = this.broker;
    const info = await declarer.queueInfo(queue);
    if (!info) this.existing.delete(queue);
    if (!info || info.consumerCount > 0) return false;
    if (info.messageCount > 0) return true;
    // A queue with no leader looks empty, and a fetch from it closes the listeners' connection.
    if (hasFailed) await consuming.touchQueues([queue]);
    else
      await declarer.call(`Queue "${queue}"`, async (channel) => {
        const message = await channel.get(queue);
        if (message) channel.reject(message.deliveryTag, true);
      });
    return false;
  }
}
