import { RabbitError, type DriverChannel, type QueueInfo, type ReceivedMessage } from 'nestjs-warren';
import {
  deferred,
  endsWithin,
  explainRefusal,
  isInExclusiveUse,
  type Broker,
} from '../../../rabbitmq/src/internal.js';
import type { ExistingQueue } from '../existing-queue.js';
import { pollUntil } from '../waiting.js';

const IDLE_CHECK = 50;
const UNBUFFERED_ACKS = 8;
/** A quorum queue of RabbitMQ 3 takes back up to this many pages, or this many requeued messages, in order. */
const ORDERED_REQUEUES = 32;
/** For the queue to deliver a message, and to take its messages back. Neither is certain if it has another consumer. */
const TIMEOUTS = { alone: { delivery: 30_000, requeue: 5000 }, shared: { delivery: 3000, requeue: 500 } };

/**
 * Takes a queue's messages page by page, on one channel. Each page has a consumer of its own, so that the broker
 * hands out no more than was asked for. Closing the channel puts back what was not removed, in order.
 */
export class QueueReader {
  /** The tags of the unacked messages, lowest first. */
  readonly held = new Set<number>();
  private pages = 0;
  private singleAcks = 0;
  private readonly timeouts: typeof TIMEOUTS.alone;

  constructor(
    private readonly broker: Broker,
    private readonly channel: DriverChannel,
    private readonly queue: ExistingQueue,
  ) {
    this.timeouts = TIMEOUTS[queue.consumerCount > 0 ? 'shared' : 'alone'];
  }

  /** The broker buffers a burst of acks to a quorum queue, and a close drops them. Taking another page sends them. */
  get hasBufferedAcks(): boolean {
    return this.singleAcks > UNBUFFERED_ACKS && this.held.size > 0;
  }

  /** The next messages: fewer than `count` only if the queue has run empty. */
  async take(count: number): Promise<ReceivedMessage[]> {
    const { definition } = this.queue;
    const page: ReceivedMessage[] = [];
    const add = (message: ReceivedMessage): number => {
      this.held.add(message.deliveryTag);
      return page.push(message);
    };
    this.singleAcks = 0;
    // An auto-delete queue would go with our consumer.
    await this.call(!definition || definition.auto_delete ? this.get(count, add) : this.consume(count, add));
    return page;
  }

  remove(messages: ReceivedMessage[]): void {
    for (const { deliveryTag } of messages) this.held.delete(deliveryTag);
    const [oldestHeld = Infinity] = this.held;
    let joined = 0;
    for (const { deliveryTag } of messages) {
      if (deliveryTag < oldestHeld) joined = Math.max(joined, deliveryTag);
      else {
        this.channel.ack(deliveryTag, false);
        this.singleAcks++;
      }
    }
    if (joined > 0) this.channel.ack(joined, true);
  }

  /** It rejects if the channel has been lost, and acks with it. */
  count(): Promise<QueueInfo> {
    return this.call(this.channel.checkQueue(this.queue.name));
  }

  /** Puts back what is held, and waits until the next reader would find it in the queue. */
  async requeueAll(): Promise<void> {
    const { name, consumerCount } = this.queue;
    if (this.singleAcks > UNBUFFERED_ACKS && this.held.size === 0) {
      // A quorum queue counts a cancelled consumer until it has all of its acks.
      await pollUntil(this.timeouts.requeue, async () => (await this.count()).consumerCount <= consumerCount);
    }
    if (this.wouldLoseOrder) await this.requeueInSteps();
    const before = await this.count();
    await this.channel.close();
    if (this.held.size === 0) return;
    await pollUntil(this.timeouts.requeue, async () => {
      const now = await this.broker.declarer.queueInfo(name);
      if (!now || now.messageCount >= before.messageCount + this.held.size) return true;
      // Others may take them at once. A quorum queue counts our consumers until it has their messages back.
      return now.consumerCount > 0 && now.consumerCount < before.consumerCount;
    });
  }

  private get wouldLoseOrder(): boolean {
    const isOld = Number.parseInt(this.broker.consuming.serverVersion ?? '') < 4;
    return isOld && this.queue.definition?.type === 'quorum' && this.pages > ORDERED_REQUEUES;
  }

  private async requeueInSteps(): Promise<void> {
    const tags = [...this.held];
    for (let next = 0, isBack = true; isBack && next < tags.length; next += ORDERED_REQUEUES) {
      const step = tags.slice(next, next + ORDERED_REQUEUES);
      const expected = (await this.count()).messageCount + step.length;
      for (const tag of step) {
        this.held.delete(tag);
        this.channel.reject(tag, true);
      }
      isBack = await pollUntil(
        this.timeouts.requeue,
        async () => (await this.count()).messageCount >= expected,
      );
    }
  }

  private async get(count: number, add: (message: ReceivedMessage) => number): Promise<void> {
    for (;;) {
      const message = await this.channel.get(this.queue.name);
      if (!message || add(message) === count) return;
    }
  }

  private async consume(count: number, add: (message: ReceivedMessage) => number): Promise<void> {
    const { channel } = this;
    const { name } = this.queue;
    const full = deferred();
    let arrivedAt = performance.now();
    // RabbitMQ 3 puts the pages back in the order of their consumer tags.
    const consumerTag = `warren-${String(this.pages++).padStart(8, '0')}`;
    await channel.consume(name, { prefetch: count, consumerTag }, (message) => {
      arrivedAt = performance.now();
      if (message && add(message) === count) full.resolve();
    });
    while (!(await endsWithin(IDLE_CHECK, full.promise))) {
      if (performance.now() - arrivedAt < IDLE_CHECK) continue;
      const { messageCount, consumerCount } = await channel.checkQueue(name);
      // A queue that has really answered has counted our consumer.
      if (messageCount === 0 && consumerCount > 0) break;
      if (performance.now() - arrivedAt > this.timeouts.delivery) throw notDelivering(name);
    }
    await channel.cancel();
  }

  private call<T>(answer: Promise<T>): Promise<T> {
    return answer.catch((error: unknown) => {
      if (isInExclusiveUse(error) || (error as Error).message.includes('single active'))
        throw notDelivering(this.queue.name);
      throw explainRefusal(error, `Queue "${this.queue.name}"`);
    });
  }
}

const notDelivering = (queue: string): RabbitError =>
  new RabbitError(
    'ACCESS_REFUSED',
    `Queue "${queue}" hands out no messages. If it has an exclusive consumer or a single active consumer, stop that one first.`,
  );
