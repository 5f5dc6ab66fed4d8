import { randomUUID } from 'node:crypto';
import type { Channel } from 'amqplib';
import {
  Header,
  isRabbitError,
  RabbitError,
  type RabbitAdmin,
  type RabbitTemplate,
  type ReceivedMessage,
} from 'nestjs-warren';
import { AS_IT_IS, renewedCopy } from '../copies.js';
import { readDeadLetter, type DeadLetter } from '../dead-letter.js';
import { existingQueue } from '../existing-queue.js';
import { hasFilter, matches, type ChangeOptions, type ReadOptions } from '../selection.js';
import { findDefinition } from './definition.js';
import { precautionsFor, type Precautions } from './precautions.js';
import { QueueReader } from './queue-reader.js';

export interface Entry {
  message: ReceivedMessage;
  letter: DeadLetter;
}

/** What an operation does with the messages that its filter matches. */
export interface Visitor {
  /** Whether this one counts. */
  accepts?(entry: Entry): Promise<boolean>;
  /** Whether it may now leave the queue. Called for a whole page at once, in order. */
  removes?(entry: Entry): boolean | Promise<boolean>;
  /** Called once its page is settled, so it may be slow, or throw. */
  sees?(letter: DeadLetter): unknown;
}

const FIRST_PAGE = 16;
const LARGEST_PAGE = 1000;
const PAGE_BYTES = 16 * 2 ** 20;

/** Goes once through the messages that are in a queue now. Those that are not removed keep their order. */
export async function sweep(
  admin: RabbitAdmin,
  template: RabbitTemplate,
  queue: string,
  options: ChangeOptions,
  visitor: Visitor,
): Promise<void> {
  const { messageCount: total, consumerCount } = await existingQueue(admin, queue);
  if (total === 0) return;
  const definition = await findDefinition(admin, queue);
  await admin.withChannel(async (channel) => {
    const precautions = precautionsFor(queue, definition, {
      brokerMajor: majorVersion(channel),
      depth: total,
      putsBack: !visitor.removes || !!options.dryRun || hasFilter(options),
    });
    if (precautions.mustBeAbleToSend) await assertAbleToSend(template, queue);
    const reader = new QueueReader(channel, queue, precautions.poll, consumerCount);
    let lost: Error | undefined;
    channel.on('error', (refusal: Error) => (lost = refusal));
    channel.on('close', () => (lost ??= new Error('the connection was lost')));
    try {
      await new Sweep(reader, template, queue, precautions, options, visitor).run(total);
    } catch (error) {
      throw lost ? interrupted(queue, lost) : error;
    }
  });
}

class Sweep {
  private wanted: number;
  private passedOver = 0;
  private pageSize = FIRST_PAGE;
  /** Once one message has been moved to the end of the queue, all behind it must follow. */
  private renewing = false;
  private amongReturned = false;

  constructor(
    private readonly reader: QueueReader,
    private readonly template: RabbitTemplate,
    private readonly queue: string,
    private readonly precautions: Precautions,
    private readonly options: ReadOptions,
    private readonly visitor: Visitor,
  ) {
    this.wanted = options.limit ?? Infinity;
  }

  async run(total: number): Promise<void> {
    const { signal, onProgress } = this.options;
    const goesOn = (): boolean => (this.wanted > 0 && !signal?.aborted) || this.stoppingWouldReorder();
    try {
      for (let read = 0; read < total && goesOn();) {
        // No more than is wanted, unless a filter makes that slow.
        const useful = this.wanted > 0 ? Math.max(this.wanted, this.passedOver) : Infinity;
        const page = await this.reader.take(Math.min(total - read, this.pageSize, useful));
        if (page.length === 0) break;
        await this.handle(page);
        read += page.length;
        onProgress?.({ read, total });
      }
    } finally {
      await this.reader.putBack();
    }
  }

  private stoppingWouldReorder(): boolean {
    const { returnsTo } = this.precautions;
    if (this.renewing) return true;
    return this.reader.holding && (returnsTo === 'end' || (returnsTo === 'returned' && this.amongReturned));
  }

  private async handle(page: ReceivedMessage[]): Promise<void> {
    const { visitor, options } = this;
    const largest = Math.max(1, ...page.map(({ body }) => body.length));
    this.pageSize = Math.min(this.pageSize * 2, LARGEST_PAGE, Math.ceil(PAGE_BYTES / largest));
    this.amongReturned = (page.at(-1) as ReceivedMessage).redelivered;

    const removed = new Set<number>();
    let chosen: Entry[];
    try {
      chosen = await this.choose(page);
      await allEnded(chosen, async (entry) => {
        if (await visitor.removes?.(entry)) removed.add(entry.message.deliveryTag);
      });
    } finally {
      await this.keepSafe(page, removed).finally(() => this.reader.settle(removed));
    }
    for (const { letter } of chosen) if (!options.signal?.aborted) await visitor.sees?.(letter);
  }

  private async choose(page: ReceivedMessage[]): Promise<Entry[]> {
    const chosen: Entry[] = [];
    for (const message of page) {
      if (this.wanted === 0 || this.options.signal?.aborted) break;
      const entry = { message, letter: readDeadLetter(message, this.queue) };
      if (matches(this.options, entry.letter) && ((await this.visitor.accepts?.(entry)) ?? true)) {
        chosen.push(entry);
        this.wanted--;
      } else this.passedOver++;
    }
    return chosen;
  }

  /** Replaces each message that is to stay, and might not survive being put back, by a copy. */
  private async keepSafe(page: ReceivedMessage[], removed: Set<number>): Promise<void> {
    const { queue, precautions } = this;
    const staying = page.filter(({ deliveryTag }) => !removed.has(deliveryTag));
    await allEnded(staying, async (message) => {
      // One return for this reading, and one to spare for a later reading that is killed.
      this.renewing ||= returnsSoFar(message) + 2 > precautions.returnsAllowed;
      if (!this.renewing) return;
      await this.template.send('', queue, renewedCopy(message, queue), AS_IT_IS);
      removed.add(message.deliveryTag);
    });
  }
}

/** As `Promise.all`, but it lets all end before it rejects, so that every confirmed copy gets its ack. */
async function allEnded<T>(items: T[], work: (item: T) => Promise<void>): Promise<void> {
  const failure = (await Promise.allSettled(items.map(work))).find((it) => it.status === 'rejected');
  if (failure) throw failure.reason;
}

/** On a first delivery the header is that of the queue that the message failed in. */
function returnsSoFar({ redelivered, properties }: ReceivedMessage): number {
  return redelivered ? Number(properties.headers?.[Header.deliveryCount]) || 0 : 0;
}

/** An empty message to no queue shows that the user may publish and that the broker is not blocking. */
async function assertAbleToSend(template: RabbitTemplate, queue: string): Promise<void> {
  const probe = { body: Buffer.alloc(0), properties: {} };
  try {
    await template.send('', `warren.probe-${randomUUID()}`, probe, { ...AS_IT_IS, mandatory: false });
  } catch (cause) {
    if (!isRabbitError(cause)) throw cause;
    throw new RabbitError(
      cause.code,
      `Queue "${queue}" was not read: a delivery limit may delete its messages unless copies can be sent to it. ${cause.message}`,
      { cause },
    );
  }
}

function majorVersion({ connection }: Channel): number {
  return Number.parseInt(connection.serverProperties.version);
}

function interrupted(queue: string, cause: Error): RabbitError {
  const refused = (cause as { code?: unknown }).code === 403;
  const remedy = refused
    ? 'The user needs read permission on it, and it must have no exclusive consumer.'
    : 'What was not dealt with is still there: try again.';
  const message = `Reading queue "${queue}" failed: ${cause.message}. ${remedy}`;
  return new RabbitError(refused ? 'ACCESS_REFUSED' : 'CONNECTION_FAILED', message, { cause });
}
