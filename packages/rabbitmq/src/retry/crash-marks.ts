import { z } from 'zod';
import type { Declarer } from '../admin/declarer.js';
import type { DriverChannel } from '../connection/driver.js';
import type { Outbox } from '../publishing/outbox.js';
import type { Changes } from '../support/changes.js';
import { ignore } from '../support/maybe-promise.js';
import { backoff, endsWithin, systemClock } from '../support/time.js';
import type { Queue } from '../topology/queue.js';

export interface MarksBroker {
  readonly canPublish: boolean;
  readonly changes: Changes;
  readonly closing: AbortSignal;
  readonly declarer: Declarer;
  readonly listenerOutbox: Outbox;
  finishBeforeClose(chore: Promise<unknown>): Promise<void>;
}

type Marks = Map<string, { count: number; at: number }>;

const PATIENCE = 2000;
const WIPE_TRIES = 4;
const LIFETIME = 86_400_000;
const stored = z.record(z.string(), z.object({ count: z.int(), at: z.number() }));

/**
 * Counts that outlive the process, kept as one message in one queue. To change them, a listener takes the message
 * and puts another in its place. Instances that do so at once leave two, which the next one merges.
 * Nothing here rejects or waits long: a broker in trouble must not stop the listener.
 */
export class CrashMarks {
  private known: Marks = new Map();
  private readonly changes = new Map<string, number>();
  private readonly wiped = new Set<string>();
  private latest: Promise<void> = Promise.resolve();
  /** The exchange that has not begun yet, which takes along all changes until it does. */
  private upcoming?: Promise<void>;

  constructor(
    private readonly broker: MarksBroker,
    private readonly queue: Queue,
  ) {}

  async read(key: string): Promise<number> {
    await this.synchronize();
    return this.changes.get(key) ?? this.known.get(key)?.count ?? 0;
  }

  write(key: string, count: number): Promise<void> {
    this.changes.set(key, count);
    return this.synchronize();
  }

  /** Wipes the marks whose keys begin like this, as far as they are known. */
  async forget(prefix: string): Promise<void> {
    const keys = [...this.known.keys()].filter((key) => key.startsWith(prefix));
    await Promise.all(keys.map((key) => this.wipe(key)));
  }

  /** A mark that is not found may be in another instance's hands just now, so it is looked for again. */
  async wipe(key: string): Promise<void> {
    for (let tries = 1; tries <= WIPE_TRIES; tries++) {
      await this.write(key, 0);
      if (this.wiped.delete(key) || this.changes.has(key)) return;
      await systemClock.sleep(backoff(tries - 2));
    }
  }

  private async synchronize(): Promise<void> {
    const { broker } = this;
    this.upcoming ??= this.latest = this.latest.then(async () => {
      await broker.changes.until(() => broker.canPublish, broker.closing);
      this.upcoming = undefined;
      await broker.declarer
        .call(`Queue "${this.queue.name}"`, (channel) => this.exchange(channel))
        .catch(ignore);
    });
    if (broker.canPublish) await broker.finishBeforeClose(endsWithin(PATIENCE, this.upcoming));
  }

  private async exchange(channel: DriverChannel): Promise<void> {
    const { name } = this.queue;
    const marks: Marks = new Map();
    const tags: number[] = [];
    const { messageCount } = await channel.declareQueue(name, this.queue);
    for (let message; tags.length < messageCount && (message = await channel.get(name));) {
      tags.push(message.deliveryTag);
      merge(marks, message.body);
    }
    const changes = [...this.changes];
    for (const [key, count] of changes) {
      if (count > 0) marks.set(key, { count, at: Date.now() });
      else if (marks.delete(key)) this.wiped.add(key);
    }
    if (marks.size > 0) {
      const body = Buffer.from(JSON.stringify(Object.fromEntries(marks)));
      await this.broker.listenerOutbox.send(
        { exchange: '', routingKey: name, body, properties: { deliveryMode: 2 } },
        'mark',
      );
    }
    for (const tag of tags) channel.ack(tag, false);
    // The next thing to happen may be the crash, and the old marks must not come back then.
    await channel.roundTrip();
    this.known = marks;
    for (const [key, count] of changes) if (this.changes.get(key) === count) this.changes.delete(key);
  }
}

function merge(marks: Marks, body: Buffer): void {
  try {
    for (const [key, mark] of Object.entries(stored.parse(JSON.parse(body.toString())))) {
      if (mark.at > Date.now() - LIFETIME && mark.count > (marks.get(key)?.count ?? 0)) marks.set(key, mark);
    }
  } catch {
    // Somebody else's message, which is dropped with the rest.
  }
}
