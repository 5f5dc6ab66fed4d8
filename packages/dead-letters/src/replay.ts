import { LRUCache } from 'lru-cache';
import { isRabbitError, type RabbitAdmin, type RabbitTemplate } from 'nestjs-warren';
import { AS_IT_IS, replayedCopy } from './copies.js';
import type { Entry, Visitor } from './reading/sweep.js';

/** What a replay did, or would do. */
export interface ReplayResult {
  queue: string;
  replayed: number;
  /** Messages that were meant and could not go back. They are still in the queue. */
  kept: number;
  /** Why they were kept; at most 100 reasons. */
  problems: { reason: string; count: number }[];
}

const MOST_REASONS = 100;

/** Sends dead letters back, each to the queue that it failed in. */
export class Replay implements Visitor {
  readonly result: ReplayResult;
  private readonly origins = new LRUCache<string, boolean>({ max: 1000 });

  constructor(
    private readonly admin: RabbitAdmin,
    private readonly template: RabbitTemplate,
    queue: string,
    private readonly dryRun = false,
  ) {
    this.result = { queue, replayed: 0, kept: 0, problems: [] };
  }

  async accepts({ letter: { failedIn } }: Entry): Promise<boolean> {
    if (!failedIn) return this.keep('Their headers do not name the queue that they failed in.');
    const exists = this.origins.get(failedIn) ?? (await this.lookUp(failedIn));
    return exists || this.keep(gone(failedIn));
  }

  async removes({ message, letter }: Entry): Promise<boolean> {
    const origin = letter.failedIn as string;
    try {
      if (!this.dryRun)
        await this.template.send('', origin, replayedCopy(message, this.result.queue), AS_IT_IS);
    } catch (error) {
      if (isRabbitError(error, 'UNROUTABLE')) return this.keep(gone(origin));
      if (isRabbitError(error, 'NACKED')) return this.keep(`Queue "${origin}" refused them. Is it full?`);
      if (isRabbitError(error, 'INVALID_MESSAGE')) return this.keep(error.message);
      throw error;
    }
    this.result.replayed++;
    return !this.dryRun;
  }

  private async lookUp(origin: string): Promise<boolean> {
    const exists = await this.admin.getQueueInfo(origin).then(Boolean, (error: unknown) => {
      // Another connection's exclusive queue, or one that this user may not ask about: the send will tell.
      if (isRabbitError(error, 'TOPOLOGY_MISMATCH', 'ACCESS_REFUSED')) return true;
      if (isRabbitError(error, 'INVALID_OPTIONS')) return false;
      throw error;
    });
    this.origins.set(origin, exists);
    return exists;
  }

  private keep(reason: string): false {
    const { problems } = this.result;
    this.result.kept++;
    const known = problems.find((it) => it.reason === reason);
    if (known) known.count++;
    else if (problems.length < MOST_REASONS) problems.push({ reason, count: 1 });
    return false;
  }
}

const gone = (origin: string): string => `Queue "${origin}" does not exist. Declare it and replay again.`;
