import type { ReceivedMessage } from 'nestjs-warren';
import {
  countQueues,
  ManagementApi,
  PolicySet,
  settingsOf,
  type FoundPolicy,
  type Broker,
} from '../../rabbitmq/src/internal.js';
import type { ExistingQueue } from './existing-queue.js';
import { pollUntil } from './waiting.js';

/** How long the consumers of a full queue get to make room. */
const DRAIN_TIMEOUT = 5000;

/** How many copies a queue can take. Past its limit, a copy could overtake a refused one, or push out a message. */
export class TargetCapacity {
  /** Whether the queue confirms a message that is too many, and drops its oldest. */
  readonly dropsOldest: boolean;
  private readonly length: number;
  private readonly bytes: number;
  /** AMQP does not tell a queue's bytes, so each message in it is taken to be this large. */
  private size: number;
  private isFull = false;

  /** It rejects if the management API is given and cannot tell the queue's policies. */
  static async of(broker: Broker, queue: ExistingQueue): Promise<TargetCapacity> {
    return new TargetCapacity(broker, queue, await unreportedPolicies(broker, queue));
  }

  private constructor(
    private readonly broker: Broker,
    private readonly queue: ExistingQueue,
    policies: FoundPolicy[],
  ) {
    const { definition, messageCount } = queue;
    const values = (setting: string): unknown[] => [
      ...(definition ? settingsOf(definition, setting) : []),
      ...policies.flatMap((it) => it.definition[setting] ?? []),
    ];
    const refuses = (overflow: unknown): boolean =>
      overflow === 'reject-publish' || (overflow === 'reject-publish-dlx' && definition?.type === 'classic');
    const overflows = values('overflow');
    // A stream's limit is its retention, which no consumer frees.
    const limit = (setting: string): number =>
      definition?.type === 'stream' ? Infinity : Math.min(...values(setting).map(Number));
    this.length = limit('max-length');
    this.bytes = limit('max-length-bytes');
    this.dropsOldest = overflows.length === 0 || !overflows.every(refuses);
    this.size = Math.max(1, messageCount && (definition?.message_bytes ?? 0) / messageCount);
  }

  /** The most messages that the queue can hold. */
  get total(): number {
    return Math.min(this.length, this.dropsOldest ? Math.floor(this.bytes / this.size) : Infinity);
  }

  /** Whether only a refusal shows that the queue is full. */
  get isUncertain(): boolean {
    return !this.dropsOldest && this.bytes < Infinity;
  }

  get problem(): string {
    return `Queue "${this.queue.name}" is full.`;
  }

  /** Allows for the size of messages that are about to be sent. */
  expect(entries: { message: ReceivedMessage }[]): void {
    for (const { message } of entries) this.size = Math.max(this.size, message.body.length);
  }

  /** How many the queue can take now. Once that has been none, it stays so. */
  async free(): Promise<number> {
    const { broker, queue, total } = this;
    if (total === Infinity) return total;
    if (this.isFull) return 0;
    let free = 0;
    await pollUntil(queue.consumerCount > 0 ? DRAIN_TIMEOUT : 0, async () => {
      const [info] = await countQueues(broker, [queue.name], () => queue.definition);
      free = Math.max(0, total - (info?.messageCount ?? 0));
      return free > 0;
    });
    this.isFull = free === 0;
    return free;
  }
}

/** The API leaves out a queue's policy for its first seconds, and where statistics are turned off. */
async function unreportedPolicies(
  broker: Broker,
  { name, definition }: ExistingQueue,
): Promise<FoundPolicy[]> {
  const api = ManagementApi.of(broker, `The length limit of queue "${name}" could not be checked`);
  if (!api || definition?.effective_policy_definition) return [];
  const kinds = await Promise.all(
    ['policies', 'operator-policies'].map((kind) => api.list<FoundPolicy>(kind)),
  );
  return kinds.flatMap((it) => new PolicySet(it).applyingTo(name, definition?.type ?? 'quorum'));
}
