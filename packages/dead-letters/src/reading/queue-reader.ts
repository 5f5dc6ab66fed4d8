import { setTimeout as sleep } from 'node:timers/promises';
import type { Channel, Message as Delivery, Replies } from 'amqplib';
import { RabbitError, type ReceivedMessage } from 'nestjs-warren';

// A quorum queue on RabbitMQ 3 shuffles a longer run, and any merges the runs that pile up before it.
const LONGEST_RUN = 32;
const RUNS_AT_ONCE = 16;
const IDLE_CHECK = 200;
const STANDBY_TIMEOUT = 3000;
const STALL_TIMEOUT = 30_000;
const SETTLE_TIMEOUT = 5000;
const SHARED_SETTLE_TIMEOUT = 500;

const received = ({ content, properties, fields }: Delivery): ReceivedMessage => ({
  ...fields,
  properties,
  body: content,
});

const tagged = (deliveryTag: number): Delivery => ({ fields: { deliveryTag } }) as Delivery;

/**
 * Reads a queue page by page on one channel. What is not removed stays unacked, so that it is not read twice,
 * and costs no memory here. Each page has a consumer of its own: one consumer could hold only 65,535.
 */
export class QueueReader {
  /** The messages that are held, in runs that one nack puts back. */
  private readonly held: { lastTag: number; count: number }[] = [];
  /** The messages of the latest page that are not settled. */
  private open: number[] = [];

  constructor(
    private readonly channel: Channel,
    private readonly queue: string,
    private readonly poll: boolean,
    /** As counted at the start. */
    private readonly otherConsumers: number,
  ) {}

  get holding(): boolean {
    return this.held.length > 0;
  }

  /** The next messages: fewer than `count` only if the queue has run empty. */
  async take(count: number): Promise<ReceivedMessage[]> {
    const page: ReceivedMessage[] = [];
    const add = (delivery: Delivery): number => {
      this.open.push(delivery.fields.deliveryTag);
      return page.push(received(delivery));
    };
    await (this.poll ? this.get(count, add) : this.consume(count, add));
    return page;
  }

  /** Ends the latest page: removes the messages with these tags from the queue, and holds the others. */
  settle(removed: ReadonlySet<number>): void {
    const page = this.open.splice(0);
    const kept = page.filter((tag) => !removed.has(tag));
    while (kept.length > 0) {
      const run = kept.splice(0, LONGEST_RUN);
      this.held.push({ lastTag: run.at(-1) as number, count: run.length });
    }
    // One ack for many covers every lower tag, so it will do only while nothing is held.
    if (this.holding) for (const tag of removed) this.channel.ack(tagged(tag));
    else if (page.length > 0) this.channel.ack(tagged(page.at(-1) as number), true);
  }

  /** Puts back what is held, and waits until the next reader would find the queue at rest. */
  async putBack(): Promise<void> {
    this.settle(new Set());
    let inStep = true;
    // The first run goes alone, since it may have to wait behind acks.
    for (let runs = 1; this.holding; runs = RUNS_AT_ONCE) {
      let expected = (await this.channel.checkQueue(this.queue)).messageCount;
      for (const { lastTag, count } of this.held.splice(0, runs)) {
        this.channel.nack(tagged(lastTag), true, true);
        expected += count;
      }
      inStep &&= await this.comesTo(({ messageCount }) => messageCount >= expected);
    }
    // A quorum queue counts a cancelled consumer until it has dealt with all of its acks.
    if (inStep) await this.comesTo(({ consumerCount }) => consumerCount <= this.otherConsumers);
  }

  /** It may never: another consumer can take the messages, or they can expire. */
  private async comesTo(state: (queue: Replies.AssertQueue) => boolean): Promise<boolean> {
    const deadline = performance.now() + (this.otherConsumers > 0 ? SHARED_SETTLE_TIMEOUT : SETTLE_TIMEOUT);
    while (!state(await this.channel.checkQueue(this.queue))) {
      if (performance.now() > deadline) return false;
      await sleep(2);
    }
    return true;
  }

  private async get(count: number, add: (delivery: Delivery) => number): Promise<void> {
    for (;;) {
      const delivery = await this.channel.get(this.queue);
      if (!delivery || add(delivery) === count) return;
    }
  }

  private async consume(count: number, add: (delivery: Delivery) => number): Promise<void> {
    const { channel, queue } = this;
    const ended = new AbortController();
    let arrivedAt = performance.now();
    await channel.prefetch(count);
    const { consumerTag } = await channel.consume(queue, (delivery) => {
      arrivedAt = performance.now();
      if (!delivery || add(delivery) === count) ended.abort();
    });
    try {
      for (;;) {
        await sleep(IDLE_CHECK, undefined, { signal: ended.signal }).catch(() => {});
        if (ended.signal.aborted) return;
        const idle = performance.now() - arrivedAt;
        if (idle < IDLE_CHECK) continue;
        const { messageCount } = await channel.checkQueue(queue);
        if (messageCount === 0) return;
        if (idle > (this.otherConsumers > 0 ? STANDBY_TIMEOUT : STALL_TIMEOUT)) throw withheld(queue);
      }
    } finally {
      await channel.cancel(consumerTag);
    }
  }
}

const withheld = (queue: string): RabbitError =>
  new RabbitError(
    'ACCESS_REFUSED',
    `Queue "${queue}" has messages but hands out none. If it has a single active consumer, stop that one first.`,
  );
