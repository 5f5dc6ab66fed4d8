import { setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import {
  RabbitError,
  type BatchWork,
  type IdempotencyClaim,
  type IdempotencyOutcome,
  type IdempotencyStore,
} from 'nestjs-warren';
import { ignore, runEach } from '../../rabbitmq/src/internal.js';
import { Connection } from './connection.js';
import { Lease } from './lease.js';
import { resolveOptions, type RedisIdempotencyOptions, type Settings } from './options.js';

const RENEWALS_PER_LEASE = 3;
const COMPLETE_RETRY_PAUSE = 200;

/**
 * Keeps duplicates apart with a lease that is renewed while the handler runs. Redis shares no transaction with
 * the handler, so a crash between its effect and the record of the key repeats the effect.
 */
export class RedisIdempotencyStore implements IdempotencyStore {
  private readonly logger = new Logger('RedisIdempotencyStore');
  private readonly settings: Settings;
  private readonly connection: Connection;
  private readonly renewals = new Set<NodeJS.Timeout>();
  private answered = false;
  private closed = false;

  /** Connects to nothing before the first message. */
  constructor(options: RedisIdempotencyOptions) {
    this.settings = resolveOptions(options);
    this.connection = new Connection(this.settings);
  }

  /** Runs `work` under a lease on the key. There is no transaction to pass it. */
  async runOnce(
    { key, ttl }: IdempotencyClaim,
    work: () => Promise<string | undefined>,
  ): Promise<IdempotencyOutcome> {
    if (this.closed) throw new RabbitError('CLOSED', 'The RedisIdempotencyStore has been closed.');
    this.connection.assertConnected();
    const lease = new Lease(this.connection, this.settings.prefix + key, this.settings.lease);
    const taken = await lease.hold().catch((error: unknown) => {
      // The command may still reach Redis. The release queues behind it.
      void lease.release();
      throw error;
    });
    if (taken) return taken;

    let result: string | undefined;
    try {
      result = await this.whileRenewing(lease, work);
    } catch (error) {
      await lease.release();
      throw error;
    }
    await this.complete(lease, result, ttl);
    return { status: 'ran' };
  }

  /** Runs `work` under a lease on each free key. */
  runBatch(claims: readonly IdempotencyClaim[], work: BatchWork): Promise<IdempotencyOutcome[]> {
    return runEach(this, claims, work);
  }

  /** Resolves once Redis has answered this, and asks it nothing after that. */
  async ready(): Promise<void> {
    if (this.answered) return;
    this.connection.assertConnected();
    await this.connection.run('return 1', this.settings.prefix);
    this.answered = true;
  }

  /** Stops renewing leases, and closes the client if it is the store's own. */
  close(): Promise<void> {
    this.closed = true;
    this.renewals.forEach(clearInterval);
    this.connection.close();
    return Promise.resolve();
  }

  private async whileRenewing<T>(lease: Lease, work: () => Promise<T>): Promise<T> {
    // After a failed renewal there is time for another.
    const renew = (): void => void lease.hold().catch(ignore);
    const renewal = setInterval(renew, this.settings.lease / RENEWALS_PER_LEASE).unref();
    this.renewals.add(renewal);
    try {
      return await work();
    } finally {
      clearInterval(renewal);
      this.renewals.delete(renewal);
    }
  }

  /** Never rejects. The handler has had its effect. A failure would repeat it, whereas a missing key matters only to a duplicate. */
  private async complete(lease: Lease, result: string | undefined, ttl: number): Promise<void> {
    const deadline = performance.now() + this.settings.lease;
    for (;;) {
      try {
        if (await lease.complete(result, ttl)) return;
        this.logger.warn(
          'A lease ran out under a running handler, so a message was handled twice. Raise "lease".',
        );
        return;
      } catch (error) {
        if (this.closed || performance.now() >= deadline) {
          this.logger.warn(
            `A handled message was not recorded, so a duplicate of it would run. ${String(error)}`,
          );
          return;
        }
      }
      await sleep(COMPLETE_RETRY_PAUSE);
    }
  }
}
