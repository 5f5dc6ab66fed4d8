import type { RabbitAdmin } from 'nestjs-warren';
import { brokerOf, parseHelperName, type Broker } from '../../rabbitmq/src/internal.js';
import type { DeadLetter } from './dead-letter.js';
import { ErrorGroups, type DeadLetterList } from './error-groups.js';
import { move, type MoveResult } from './move.js';
import {
  checkOptions,
  type ChangeOptions,
  type PurgeOptions,
  type ReadOptions,
  type ReplayOptions,
  type RetireOptions,
} from './options.js';
import { summarizeQueues, type QueueSummary } from './overview/queue-summaries.js';
import { purge, type PurgeResult } from './purge.js';
import { scan } from './reading/scan.js';
import { replay, type ReplayResult } from './replay.js';
import { retire, type RetireResult } from './retiring/retire.js';

const SHOWN_BY_DEFAULT = 10;

/** Looks into, replays, purges, moves and retires queues. Each call covers what was in the queue at its start. */
export class DeadLetterService {
  private readonly broker: Broker;

  /** @internal */
  constructor(admin: RabbitAdmin) {
    this.broker = brokerOf(admin);
  }

  /** The named queues, or all of the vhost's, which needs the `management` option. */
  queues(...names: string[]): Promise<QueueSummary[]> {
    return summarizeQueues(this.broker, names);
  }

  /** Counts the messages by error, and leaves them in the queue. */
  async list(queue: string, options: ReadOptions = {}): Promise<DeadLetterList> {
    const groups = new ErrorGroups();
    await this.browse(queue, (letter) => groups.add(letter), options);
    const list = groups.listOf(queue);
    if (parseHelperName(queue)?.kind === 'parking') return list;
    // It may be a work queue. The count stands even if the management API is down.
    const [summary] = await this.queues(queue).catch(() => summarizeQueues(this.broker, [queue], false));
    return summary?.parked
      ? { ...list, parked: { count: summary.parked, queues: summary.deadLetterQueues } }
      : list;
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
    await scan(this.broker, queue, checkOptions('read', options), { visit });
  }

  /** Sends each message to the queue that it failed in, with fresh attempts, and removes it after the confirm. */
  async replay(queue: string, options: ReplayOptions = {}): Promise<ReplayResult> {
    return replay(this.broker, queue, checkOptions('replay', options));
  }

  /** Deletes messages for good. */
  async purge(queue: string, options: PurgeOptions = {}): Promise<PurgeResult> {
    return purge(this.broker, queue, checkOptions('purge', options));
  }

  /** Moves messages to another queue, in order and with their original exchange and routing key. */
  async move(from: string, to: string, options: ChangeOptions = {}): Promise<MoveResult> {
    return move(this.broker, from, to, checkOptions('read', options));
  }

  /** Deletes a queue with its helper queues and exchanges, unless one holds a message or has a consumer. */
  async retire(queue: string, options: RetireOptions = {}): Promise<RetireResult> {
    return retire(this.broker, queue, checkOptions('retire', options));
  }
}
