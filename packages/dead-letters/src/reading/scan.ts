import { Header, isRabbitError, RabbitError, type ReceivedMessage } from 'nestjs-warren';
import { ignore, type Broker } from '../../../rabbitmq/src/internal.js';
import { readDeadLetter, type DeadLetter } from '../dead-letter.js';
import { assertNoStream, assertQueueName, existingQueue, type ExistingQueue } from '../existing-queue.js';
import { hasFilter, matcherOf } from '../filter.js';
import type { ChangeOptions } from '../options.js';
import { RemainingMessages } from './remaining-messages.js';
import { withReadLock } from './lock.js';
import { readLimitsOf } from './read-limits.js';
import { QueueReader } from './queue-reader.js';

export interface Entry {
  message: ReceivedMessage;
  letter: DeadLetter;
}

/** What an operation does with the messages that its filter matches. */
export interface Visitor {
  /** What it writes into the `run` header of its copies. One that comes back to the queue is skipped. */
  readonly run?: string;
  /** Set once it can take no more. */
  readonly stopped?: boolean;
  /** Whether a matching message is selected. */
  accepts?(entry: Entry): boolean | Promise<boolean>;
  /** Gets a page's messages in order, and adds to `removed` those that may leave the queue. */
  remove?(entries: Entry[], removed: ReceivedMessage[]): void | Promise<void>;
  /** Called once its page is settled, so it may be slow. */
  visit?(letter: DeadLetter): unknown;
}

/** Some hosts close a connection that has 1,000 unacked messages. */
const MAX_UNACKED = 900;
const FIRST_PAGE = 16;
const PAGE_BYTES = 32 * 2 ** 20;
/** What a message takes in memory besides its body. */
const OVERHEAD = 4096;
const MAX_RECOUNTS = 10;

/** Goes once through the messages that are in a queue now. Those that are not removed keep their order. */
export function scan(broker: Broker, name: string, options: ChangeOptions, visitor: Visitor): Promise<void> {
  assertQueueName(name);
  return withReadLock(broker, name, async () => {
    const queue = await existingQueue(broker, name);
    assertNoStream(queue);
    // With no definition, only a fetch can confirm a count of 0.
    if (options.limit === 0 || (queue.messageCount === 0 && queue.definition)) return;
    const removes = visitor.remove && !options.dryRun;
    // Staying under a bound takes copies, so a scan that removes nothing has no bound by default.
    const { maxUnacked = removes ? MAX_UNACKED : Infinity, limit = Infinity } = options;
    const channel = await broker.consuming.openChannel();
    try {
      const remaining = new RemainingMessages(
        broker,
        name,
        readLimitsOf(queue, broker.consuming.serverVersion),
        maxUnacked,
      );
      const unfiltered = removes ? 0 : Math.min(limit, queue.messageCount);
      await remaining.assertReadable(hasFilter(options) ? Math.min(limit, queue.messageCount) : unfiltered);
      const reader = new QueueReader(broker, channel, queue);
      await new Scan(queue, reader, remaining, { ...options, maxUnacked }, visitor).run();
    } finally {
      await channel.close();
    }
  });
}

class Scan {
  private read = 0;
  private total: number;
  private wanted: number;
  private skipped = 0;
  private pageSize = FIRST_PAGE;
  private amongRequeued = false;
  /** Whether a message that arrived since the last count may have been read in the place of an older one. */
  private mayHaveMissed: boolean;
  /** The first error. The scan still requeues what it holds, which keeps the order. */
  private failure?: { error: unknown };
  private readonly matches: (letter: DeadLetter) => boolean;

  constructor(
    private readonly queue: ExistingQueue,
    private readonly reader: QueueReader,
    private readonly remaining: RemainingMessages,
    private readonly options: ChangeOptions & { maxUnacked: number },
    private readonly visitor: Visitor,
  ) {
    this.total = Math.max(1, queue.messageCount);
    this.mayHaveMissed = queue.messageCount === 0;
    this.wanted = options.limit ?? Infinity;
    this.matches = matcherOf(options);
  }

  async run(): Promise<void> {
    const { reader, remaining } = this;
    const replaceReread = (replaced: ReceivedMessage[] = []): Promise<void> =>
      remaining.finish(replaced).finally(() => reader.remove(replaced));
    try {
      await this.readPages();
      for (let recounts = 0; this.mayHaveMissed && this.continues && recounts < MAX_RECOUNTS; recounts++) {
        this.mayHaveMissed = false;
        this.total = this.read + Math.max(0, (await reader.count()).messageCount - remaining.copiesQueued);
        await this.readPages();
      }
      await replaceReread();
      // One more page, to flush buffered acks.
      this.wanted = 0;
      await this.readPages(() => Number(reader.hasBufferedAcks));
      await replaceReread();
    } catch (error) {
      this.failure ??= { error };
    }
    await reader.requeueAll().catch((error: unknown) => (this.failure ??= { error }));
    if (this.failure) throw this.explain(this.failure.error);
  }

  private explain(cause: unknown): unknown {
    const { size } = this.reader.held;
    if (!isRabbitError(cause, 'CONNECTION_FAILED') || size <= MAX_UNACKED) return cause;
    const remedy = `If the broker does not allow ${size} unacked messages, set maxUnacked (--max-unacked) to ${MAX_UNACKED}.`;
    return new RabbitError(cause.code, `${cause.message} ${remedy}`, { cause });
  }

  private get seeking(): boolean {
    return this.wanted > 0 && !this.options.signal?.aborted && !this.failure && !this.visitor.stopped;
  }

  private get continues(): boolean {
    return this.seeking || this.remaining.copying;
  }

  /** Takes each page while the one before it is being settled. */
  private async readPages(atLeast = (): number => 0): Promise<void> {
    const { reader, remaining, options } = this;
    const room = (): number => options.maxUnacked - reader.held.size;
    let settling = Promise.resolve();
    try {
      for (;;) {
        if (!this.continues || this.read >= this.total || room() < options.maxUnacked / 4) await settling;
        // Two pages are under way, and a kill may leave both twice in the queue if they are being copied.
        const most = Math.min(options.maxUnacked, remaining.copying ? MAX_UNACKED : Infinity);
        const size = Math.min(this.nextSize() || atLeast(), this.pageSize, Math.ceil(most / 2));
        if (size === 0) return;
        if (room() === 0) throw remaining.tooMany('more have arrived');
        const asked = Math.min(size, room());
        const page = await reader.take(asked);
        await settling;
        const chosen = await this.choose(page);
        if (page.length < asked) this.total = this.read;
        settling = this.settle(page, chosen);
        settling.catch(ignore);
      }
    } finally {
      await settling;
    }
  }

  private nextSize(): number {
    const { reader, remaining } = this;
    const left = this.total - this.read;
    if (left > 0 && remaining.copying) return left;
    // No more than is wanted, unless a filter makes that slow.
    if (left > 0 && this.seeking) return Math.min(left, Math.max(this.wanted, this.skipped));
    // A quorum queue puts a message back behind those that were put back before, so all of those must be taken too.
    if (left > 0 && this.amongRequeued && reader.held.size > 0)
      return Math.min(left, Math.max(FIRST_PAGE, this.read >> 2));
    return 0;
  }

  private async choose(page: ReceivedMessage[]): Promise<Entry[]> {
    const { visitor, queue } = this;
    const largest = page.reduce((most, { body }) => Math.max(most, body.length), 0);
    this.pageSize = Math.min(this.pageSize * 4, Math.ceil(PAGE_BYTES / (largest + OVERHEAD)));
    this.amongRequeued = queue.definition?.type === 'quorum' && !!page.at(-1)?.redelivered;
    const chosen: Entry[] = [];
    for (const message of page) {
      if (this.remaining.isCopy(message)) continue;
      const { priority, headers } = message.properties;
      this.mayHaveMissed ||= !!priority;
      this.read++;
      if (!this.seeking || (visitor.run !== undefined && headers?.[Header.run] === visitor.run)) continue;
      const entry = { message, letter: readDeadLetter(message, queue.name) };
      if (
        this.matches(entry.letter) &&
        (!visitor.accepts || (await this.guarded(() => visitor.accepts?.(entry))))
      ) {
        chosen.push(entry);
        this.wanted--;
      } else this.skipped++;
    }
    return chosen;
  }

  private async settle(page: ReceivedMessage[], chosen: Entry[]): Promise<void> {
    const { visitor, options, total } = this;
    const read = Math.min(this.read, total);
    const removed: ReceivedMessage[] = [];
    await this.guarded(() => visitor.remove?.(chosen, removed));
    const gone = new Set(removed);
    const staying = page.filter((it) => !gone.has(it));
    await this.remaining.keep(staying, total, removed).finally(() => this.reader.remove(removed));
    await this.guarded(async () => {
      if (visitor.visit)
        for (const { letter } of chosen) if (!options.signal?.aborted) await visitor.visit(letter);
      if (page.length > 0) options.onProgress?.({ read, total });
    });
  }

  private async guarded<T>(work: () => T | Promise<T>): Promise<T | undefined> {
    try {
      return this.failure ? undefined : await work();
    } catch (error) {
      this.failure = { error };
      return undefined;
    }
  }
}
