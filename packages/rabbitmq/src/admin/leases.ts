import type { Connection } from '../connection/connection.js';
import { messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { pauseInBackground } from '../support/time.js';
import type { Declarer } from './declarer.js';

const INTERVAL = 20_000;
/** The broker logs each check for a queue that does not exist. */
const MISSING_INTERVAL = 6 * 3_600_000;

interface LeasingBroker {
  readonly declarer: Declarer;
  readonly consuming: Connection;
  readonly canConsume: boolean;
  readonly closing: AbortSignal;
  readonly log: Log;
}

/**
 * Keeps an `expires` policy from deleting our own queues. A quorum queue counts only a fetch or a consumer as
 * use, and neither a publish nor a declaration.
 */
export class Leases {
  /** By queue, the time before which it is not looked at. */
  private readonly queues = new Map<string, number>();
  private failing = false;

  constructor(private readonly broker: LeasingBroker) {}

  /** The queues need not exist. */
  keep(queues: readonly string[]): void {
    if (this.queues.size === 0 && queues.length > 0) void this.keepRenewing();
    for (const queue of queues) this.queues.set(queue, 0);
  }

  private async keepRenewing(): Promise<void> {
    const { broker } = this;
    for (;;) {
      await pauseInBackground(INTERVAL, broker.closing);
      if (broker.closing.aborted) return;
      if (broker.canConsume) await this.renewAll();
    }
  }

  async renewAll(): Promise<void> {
    const { broker } = this;
    const failures: unknown[] = [];
    const failed = (error: unknown): void => void failures.push(error);
    const occupied: string[] = [];
    for (const [queue, notBefore] of this.queues) {
      if (notBefore <= performance.now() && (await this.renewIfEmpty(queue).catch(failed)))
        occupied.push(queue);
    }
    if (occupied.length > 0) await broker.consuming.touchQueues(occupied).catch(failed);
    if (!broker.canConsume) return;
    if (failures.length > 0 && !this.failing)
      broker.log.write(
        'warn',
        `Helper queues are not renewed against an expires policy: ${messageOf(failures[0])}`,
      );
    this.failing = failures.length > 0;
  }

  /** Says whether the queue still needs renewing. A fetch would count as a delivery of its first message. */
  private async renewIfEmpty(queue: string): Promise<boolean> {
    const { declarer } = this.broker;
    // It may be a stream, and a fetch from a stream closes the connection.
    if (declarer.foreign.has(queue)) return false;
    this.queues.set(queue, performance.now() + MISSING_INTERVAL);
    const info = await declarer.queueInfo(queue).catch((error: unknown) => {
      this.keep([queue]);
      throw error;
    });
    if (!info) return false;
    this.keep([queue]);
    if (info.consumerCount > 0) return false;
    if (info.messageCount > 0) return true;
    await declarer.call(`Queue "${queue}"`, async (channel) => {
      const newcomer = await channel.get(queue);
      if (newcomer) channel.reject(newcomer.deliveryTag, true);
    });
    return false;
  }
}
