import { randomUUID } from 'node:crypto';
import { Header, RabbitError, type Message, type ReceivedMessage } from 'nestjs-warren';
import {
  beforeRouting,
  countQueues,
  isRetryQueueOf,
  HelperName,
  type Broker,
} from '../../rabbitmq/src/internal.js';
import { outOfDelay, sendCopy, replacementCopy } from './copies.js';
import { assertNoStream, existingQueue, type ExistingQueue } from './existing-queue.js';
import { hasFilter } from './filter.js';
import type { ChangeOptions } from './options.js';
import { findPartitions } from './overview/helper-queues.js';
import { scan, type Entry, type Visitor } from './reading/scan.js';
import { refusalOf } from './replay.js';
import { TargetCapacity } from './target-capacity.js';
import { settleAll } from './waiting.js';

/** What a move did, or would do. */
export interface MoveResult {
  from: string;
  to: string;
  moved: number;
  /** The messages that wait in `from` afterwards, including those that have arrived meanwhile. */
  left: number;
  /** Why it stopped early, if it did. */
  problem?: string;
}

export async function move(
  broker: Broker,
  from: string,
  to: string,
  options: ChangeOptions,
): Promise<MoveResult> {
  const { limit = Infinity, dryRun } = options;
  assertNoStream(await existingQueue(broker, from));
  // Partitions hold the older messages.
  const sources = [...(await findPartitions(broker, from)), from];
  if (sources.includes(to)) {
    throw new RabbitError(
      'INVALID_OPTIONS',
      `The messages of "${from}" cannot be moved to "${to}", where they are already.`,
    );
  }
  const target = await existingQueue(broker, to);
  const waiting = async (): Promise<number> =>
    (await countQueues(broker, sources)).reduce((sum, it) => sum + (it?.messageCount ?? 0), 0);

  const mover = new Mover(broker, from, target, await TargetCapacity.of(broker, target), dryRun);
  if (dryRun && !hasFilter(options)) mover.count(Math.min(await waiting(), limit));
  else for (const source of sources) await mover.empty(source, options);
  const { moved, problem } = mover;
  return { from, to, moved, left: Math.max(0, (await waiting()) - (dryRun ? moved : 0)), problem };
}

/** Sends messages on in their order, so it stops at the first one that the target does not take. */
class Mover implements Visitor {
  readonly run = randomUUID();
  moved = 0;
  problem?: string;

  constructor(
    private readonly broker: Broker,
    private readonly from: string,
    private readonly target: ExistingQueue,
    private readonly capacity: TargetCapacity,
    private readonly dryRun = false,
  ) {}

  get stopped(): boolean {
    return this.problem !== undefined;
  }

  async empty(source: string, options: ChangeOptions): Promise<void> {
    const { limit = Infinity, signal } = options;
    const take = async (most: number): Promise<number> => {
      const before = this.moved;
      if (this.stopped || signal?.aborted) return 0;
      await scan(this.broker, source, { ...options, limit: Math.min(most, limit - before) }, this);
      return this.moved - before;
    };
    if (hasFilter(options) || this.capacity.total === Infinity) {
      await take(Infinity);
      return;
    }
    // No more is read than the target has room for, so that nothing has to be put back.
    let left = Math.min(limit - this.moved, (await existingQueue(this.broker, source)).messageCount);
    for (let taken = 1; left > 0 && taken > 0; left -= taken)
      taken = await take(Math.min(left, await this.free()));
  }

  /** For a dry run. */
  count(messages: number): void {
    const room = Math.max(0, this.capacity.total - this.target.messageCount - this.moved);
    this.moved += Math.min(messages, room);
    if (messages > room) this.problem = this.capacity.problem;
  }

  async remove(entries: Entry[], removed: ReceivedMessage[]): Promise<void> {
    this.capacity.expect(entries);
    if (this.dryRun) return this.count(entries.length);
    const { name } = this.target;
    for (let next = 0; next < entries.length && !this.stopped;) {
      const room = Math.min(await this.free(), this.capacity.isUncertain ? 1 : Infinity);
      await settleAll(entries.slice(next, (next += room)), async ({ message }) => {
        try {
          const copy = this.copyOf(message);
          if (!copy) return;
          await sendCopy(this.broker, name, copy);
          this.moved++;
          removed.push(message);
        } catch (error) {
          this.problem ??= refusalOf(error, name);
        }
      });
    }
  }

  private copyOf(received: ReceivedMessage): Message | undefined {
    const { message, routing } = beforeRouting(outOfDelay(received, this.target.name));
    if (routing?.members)
      this.problem ??= 'A pack is spread over several partitions. Let the listener handle it first.';
    if (this.stopped) return undefined;
    const copy = replacementCopy(message, homeOf(this.from, message), this.target.name, this.run);
    const { expiration, headers } = message.properties;
    // The router has put it in a header.
    copy.properties.expiration = routing?.expiresAt
      ? (headers?.[Header.originalExpiration] as string)
      : expiration;
    return copy;
  }

  private async free(): Promise<number> {
    const free = await this.capacity.free();
    if (free === 0) this.problem = this.capacity.problem;
    return free;
  }
}

/** The queue whose attempts a message has used: for a retry on its way back, the queue that it is going back to. */
function homeOf(queue: string, { properties }: Message): string {
  const failedIn = properties.headers?.[Header.queue];
  if (typeof failedIn !== 'string') return queue;
  return queue === HelperName.due(failedIn) || isRetryQueueOf(failedIn, queue) ? failedIn : queue;
}
