import type { RabbitAdmin, RabbitTemplate } from 'nestjs-warren';
import type { DeadLetter } from './dead-letter.js';
import { ErrorGroups, type DeadLetterList } from './error-groups.js';
import { existingQueue } from './existing-queue.js';
import { summarizeQueues, type QueueSummary } from './overview/queue-summaries.js';
import { sweep, type Visitor } from './reading/sweep.js';
import { Replay, type ReplayResult } from './replay.js';
import { checkOptions, hasFilter, type ChangeOptions, type ReadOptions } from './selection.js';

/** What a purge did, or would do. */
export interface PurgeResult {
  queue: string;
  purged: number;
}

const SHOWN_BY_DEFAULT = 10;

/** Looks into, replays and purges dead-letter queues. Each call covers what was in the queue at its start. */
export class DeadLetterService {
  /** @internal */
  constructor(
    private readonly admin: RabbitAdmin,
    private readonly template: RabbitTemplate,
  ) {}

  /** The named queues, or all of the vhost's, which needs the `management` option. */
  queues(...names: string[]): Promise<QueueSummary[]> {
    return summarizeQueues(this.admin, names);
  }

  /** Counts the messages by error, and leaves them in the queue. */
  async list(queue: string, options: ReadOptions = {}): Promise<DeadLetterList> {
    const groups = new ErrorGroups();
    await this.browse(queue, (letter) => groups.add(letter), options);
    return groups.listOf(queue);
  }

  /** The first messages, 10 unless `limit` says otherwise. They stay in the queue. */
  async show(queue: string, options: ReadOptions = {}): Promise<DeadLetter[]> {
    const letters: DeadLetter[] = [];
    const limit = options.limit ?? SHOWN_BY_DEFAULT;
    await this.browse(queue, (letter) => letters.push(letter), { ...options, limit });
    return letters;
  }

  /** As `show`, for any number of messages: it awaits `visit` for each, and keeps none in memory. */
  async browse(
    queue: string,
    visit: (letter: DeadLetter) => unknown,
    options: ReadOptions = {},
  ): Promise<void> {
    await this.sweep(queue, checkOptions(options), { sees: visit });
  }

  /** Sends each message to the queue that it failed in, with fresh attempts, and removes it after the confirm. */
  async replay(queue: string, options: ChangeOptions = {}): Promise<ReplayResult> {
    const checked = checkOptions(options);
    const replay = new Replay(this.admin, this.template, queue, checked.dryRun);
    await this.sweep(queue, checked, replay);
    return replay.result;
  }

  /** Deletes messages for good. */
  async purge(queue: string, options: ChangeOptions = {}): Promise<PurgeResult> {
    const checked = checkOptions(options);
    const { dryRun, limit, signal } = checked;
    if (!hasFilter(checked)) {
      const { messageCount } = await existingQueue(this.admin, queue);
      if (dryRun) return { queue, purged: Math.min(messageCount, limit ?? Infinity) };
      if (limit === undefined)
        return { queue, purged: signal?.aborted ? 0 : await this.admin.purgeQueue(queue) };
    }
    let purged = 0;
    const removes = (): boolean => {
      purged++;
      return !dryRun;
    };
    await this.sweep(queue, checked, { removes });
    return { queue, purged };
  }

  private sweep(queue: string, options: ChangeOptions, visitor: Visitor): Promise<void> {
    return sweep(this.admin, this.template, queue, options, visitor);
  }
}
