import { z } from 'zod';
import type { Declarer } from '../../admin/declarer.js';
import { isInExclusiveUse, type DriverChannel } from '../../connection/driver.js';
import type { Reporter } from '../../delivery/reporter.js';
import type { ReceivedMessage } from '../../message/message.js';
import type { Publisher } from '../../publishing/publisher.js';
import type { Changes } from '../../support/changes.js';
import { messageOf } from '../../support/errors.js';
import { endsWithin, systemClock } from '../../support/time.js';
import type { Queue } from '../../topology/queue.js';

interface MarksBroker {
  readonly canPublish: boolean;
  readonly changes: Changes;
  readonly closing: AbortSignal;
  readonly declarer: Declarer;
  readonly listenerPublisher: Publisher;
  finishBeforeClose(chore: Promise<unknown>): Promise<void>;
}

type Mark = { count: number; at: number };
type Marks = Map<string, Mark>;

const TIMEOUT = 2000;
const LONGEST_PAUSE = 30;
const LIFETIME = 86_400_000;
const stored = z.record(z.string(), z.object({ count: z.int(), at: z.number() }));

/**
 * Counts that outlive the process, kept as one message in one queue. To change them, a listener takes the message
 * and puts another in its place. Meanwhile it is the queue's exclusive consumer, so that instances take turns.
 * Nothing here rejects or waits long: a broker in trouble must not stop the listener.
 */
export class CrashMarks {
  private known: Marks = new Map();
  private readonly changes = new Map<string, number>();
  private latest: Promise<void> = Promise.resolve();
  /** The swap that has not begun yet, which takes along all changes until it does. */
  private upcoming?: Promise<void>;

  constructor(
    private readonly broker: MarksBroker,
    private readonly queue: Queue,
    private readonly reporter: Reporter,
  ) {}

  /** As of the last `synchronize`. */
  read(key: string): number {
    return this.changes.get(key) ?? this.known.get(key)?.count ?? 0;
  }

  /** A count of 0 removes the mark. */
  write(key: string, count: number): Promise<void> {
    this.changes.set(key, count);
    return this.synchronize();
  }

  /** The highest count among the known marks whose keys begin like this. */
  highest(prefix: string): number {
    return Math.max(0, ...this.knownWith(prefix).map(([, { count }]) => count));
  }

  /** Removes the known marks whose keys begin like this. */
  async forget(prefix: string): Promise<void> {
    await Promise.all(this.knownWith(prefix).map(([key]) => this.write(key, 0)));
  }

  private knownWith(prefix: string): [string, Mark][] {
    return [...this.known].filter(([key]) => key.startsWith(prefix));
  }

  /** Stores what has been written, and fetches what other processes have. */
  async synchronize(): Promise<void> {
    const { broker } = this;
    this.upcoming ??= this.latest = this.latest.then(async () => {
      await broker.changes.until(() => broker.canPublish, broker.closing);
      this.upcoming = undefined;
      const deadline = performance.now() + TIMEOUT;
      const swap = (): Promise<boolean> =>
        broker.declarer
          .call(`Queue "${this.queue.name}"`, (channel) => this.swap(channel))
          .catch((error: Error) => {
            if (isInExclusiveUse(error.cause ?? error)) return false;
            this.reporter.say('warn', `cannot keep the marks of its crash guard. ${messageOf(error)}`);
            return true;
          });
      while (!(await swap()) && performance.now() < deadline)
        await systemClock.sleep(LONGEST_PAUSE * Math.random());
    });
    if (broker.canPublish) await broker.finishBeforeClose(endsWithin(TIMEOUT, this.upcoming));
  }

  /** False if another instance has the marks just now. */
  private async swap(channel: DriverChannel): Promise<boolean> {
    const { name } = this.queue;
    if ((await channel.declareQueue(name, this.queue)).consumerCount > 0) return false;
    try {
      const received: ReceivedMessage[] = [];
      await channel.consume(name, { exclusive: true }, (it) => it && received.push(it));
      // The answer comes behind the deliveries.
      while ((await channel.checkQueue(name)).messageCount > 0);
      const old = [...received];
      const marks: Marks = new Map();
      for (const { body } of old) merge(marks, body);

      const changes = [...this.changes];
      for (const [key, count] of changes) {
        if (count > 0) marks.set(key, { count, at: Date.now() });
        else marks.delete(key);
      }
      if (changes.length > 0) {
        if (marks.size > 0) await this.store(marks);
        for (const { deliveryTag } of old) channel.ack(deliveryTag, false);
      }
      this.known = marks;
      for (const [key, count] of changes) if (this.changes.get(key) === count) this.changes.delete(key);
      return true;
    } finally {
      // Puts back what is not acked, and lets the next instance in, in one step.
      await channel.close();
    }
  }

  private async store(marks: Marks): Promise<void> {
    const body = Buffer.from(JSON.stringify(Object.fromEntries(marks)));
    await this.broker.listenerPublisher.send(
      { exchange: '', routingKey: this.queue.name, body, properties: { deliveryMode: 2 } },
      { purpose: 'mark', mandatory: true },
    );
  }
}

/** A crash between storing the new message and acking the old one leaves both. */
function merge(marks: Marks, body: Buffer): void {
  try {
    for (const [key, mark] of Object.entries(stored.parse(JSON.parse(body.toString())))) {
      if (mark.at > Date.now() - LIFETIME && mark.count > (marks.get(key)?.count ?? 0)) marks.set(key, mark);
    }
  } catch {
    // Somebody else's message, which is dropped with the rest.
  }
}
