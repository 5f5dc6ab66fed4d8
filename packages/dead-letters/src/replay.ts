import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { isRabbitError, RabbitError, type ReceivedMessage } from 'nestjs-warren';
import type { Broker } from '../../rabbitmq/src/internal.js';
import { outOfDelay, replayedCopy, sendCopy } from './copies.js';
import { existingQueue, exists, type ExistingQueue } from './existing-queue.js';
import type { ReplayOptions } from './options.js';
import { scan, type Entry, type Visitor } from './reading/scan.js';
import { TargetCapacity } from './target-capacity.js';
import { settleAll } from './waiting.js';

/** What a replay did, or would do. */
export interface ReplayResult {
  queue: string;
  replayed: number;
  /** Messages that were meant and could not go back. They are still in the queue. */
  kept: number;
  /** Why they were kept; at most 100 reasons. */
  problems: { reason: string; count: number }[];
}

const MAX_REASONS = 100;

export async function replay(broker: Broker, queue: string, options: ReplayOptions): Promise<ReplayResult> {
  const { to } = options;
  if (to === queue)
    throw new RabbitError('INVALID_OPTIONS', `Queue "${queue}" cannot be replayed to itself.`);
  if (to !== undefined) await existingQueue(broker, to);
  const visitor = new Replay(broker, queue, options);
  await scan(broker, queue, options, visitor);
  return visitor.result;
}

/** Sends dead letters back, each to the queue that it failed in or all to the one that is named. */
class Replay implements Visitor {
  readonly run = randomUUID();
  readonly result: ReplayResult;
  private readonly targets = new LRUCache<string, boolean>({ max: 1000 });
  /** Only of targets that drop their oldest message when full. Any other target refuses the copy. */
  private readonly capacities = new Map<string, TargetCapacity>();

  constructor(
    private readonly broker: Broker,
    queue: string,
    private readonly options: ReplayOptions,
  ) {
    this.result = { queue, replayed: 0, kept: 0, problems: [] };
  }

  async accepts({ letter }: Entry): Promise<boolean> {
    const target = this.options.to ?? letter.failedIn;
    if (!target)
      return this.keep('Their headers do not name the queue that they failed in. Name one with --to.');
    return (this.targets.get(target) ?? (await this.lookUp(target))) || this.keep(gone(target));
  }

  async remove(entries: Entry[], removed: ReceivedMessage[]): Promise<void> {
    const { result, options } = this;
    if (options.dryRun) return void (result.replayed += entries.length);
    const byTarget = new Map<string, Entry[]>();
    for (const entry of entries) {
      const target = options.to ?? (entry.letter.failedIn as string);
      if (!byTarget.get(target)?.push(entry)) byTarget.set(target, [entry]);
    }
    await settleAll([...byTarget], ([target, own]) => this.send(target, own, removed));
  }

  private async send(target: string, entries: Entry[], removed: ReceivedMessage[]): Promise<void> {
    const { broker, result, run } = this;
    const capacity = this.capacities.get(target);
    capacity?.expect(entries);
    while (entries.length > 0) {
      const free = capacity ? await capacity.free() : Infinity;
      if (capacity && free === 0) return entries.forEach(() => this.keep(capacity.problem));
      await settleAll(entries.splice(0, free), async ({ message }) => {
        try {
          await sendCopy(
            broker,
            target,
            replayedCopy(outOfDelay(message, target), result.queue, target, run),
          );
        } catch (error) {
          return this.keep(refusalOf(error, target));
        }
        result.replayed++;
        return removed.push(message);
      });
    }
  }

  private async lookUp(target: string): Promise<boolean> {
    const { broker } = this;
    let queue: ExistingQueue | undefined;
    let found = true;
    try {
      found = await exists(broker, target);
      if (found) queue = await existingQueue(broker, target);
    } catch (error) {
      // Another connection's exclusive queue, or one that this user may not ask about: the send will tell.
      if (!isRabbitError(error, 'TOPOLOGY_MISMATCH', 'ACCESS_REFUSED')) throw error;
    }
    const capacity = queue && (await TargetCapacity.of(broker, queue));
    if (capacity?.dropsOldest && capacity.total < Infinity) this.capacities.set(target, capacity);
    this.targets.set(target, found);
    return found;
  }

  private keep(reason: string): false {
    const { problems } = this.result;
    this.result.kept++;
    const known = problems.find((it) => it.reason === reason);
    if (known) known.count++;
    else if (problems.length < MAX_REASONS) problems.push({ reason, count: 1 });
    return false;
  }
}

/** Why `target` did not take a copy. It rethrows an error that is not about this queue or this message. */
export function refusalOf(error: unknown, target: string): string {
  if (isRabbitError(error, 'UNROUTABLE')) return gone(target);
  if (isRabbitError(error, 'NACKED')) return `Queue "${target}" refused them. Is it full?`;
  if (isRabbitError(error, 'INVALID_MESSAGE')) return error.message;
  throw error;
}

const gone = (queue: string): string =>
  `Queue "${queue}" does not exist. Declare it, or send them to another queue.`;
