import { Header, type AddressedMessage, type Queue, type QueueInfo } from 'nestjs-warren';
import { isWaitingQueue } from '../../../rabbitmq/src/internal.js';
import type { QueueLoad } from '../time/scheduler.js';
import type { Timeline } from '../time/timeline.js';
import type { VirtualClock } from '../time/virtual-clock.js';
import { Consumers, type Subscriber } from './consumers.js';
import type { DeathReason, Stored } from './dead-letter.js';
import { isHelper, isRetryFor } from './helper-queues.js';
import { ReadyList, type Entry } from './ready-list.js';
import { refusal, resource } from './refusals.js';
import { overTheWire } from './wire.js';

/** What a queue asks of the broker around it. */
export interface QueueHost {
  readonly clock: VirtualClock;
  readonly deliverTwice: boolean;
  deadLetter(queue: MemoryQueue, message: Stored, reason: DeathReason): void;
  deleteQueue(name: string): number;
}

/** One queue: its messages, limits and consumers. */
export class MemoryQueue implements QueueLoad {
  unacked = 0;
  delivered = 0;
  private readonly ready: ReadyList;
  private readonly consumers: Consumers;
  private readonly time: Timeline;
  private arrivals = 0;
  private deleted = false;
  private dispatching = false;
  private cancelTtl?: () => void;
  private cancelExpiry?: () => void;

  /** `owner` is the connection of an exclusive queue. */
  constructor(
    readonly name: string,
    readonly definition: Queue,
    readonly owner: object | undefined,
    private readonly host: QueueHost,
  ) {
    this.ready = new ReadyList(this.limit('x-max-priority', 0));
    this.consumers = new Consumers(definition);
    this.time = isWaitingQueue(name) ? host.clock.waits : host.clock.lifetimes;
    this.restartExpiry();
  }

  get depth(): number {
    return this.ready.length;
  }

  get info(): QueueInfo {
    return { name: this.name, messageCount: this.depth, consumerCount: this.consumers.all.length };
  }

  waiting(): AddressedMessage[] {
    return this.ready.toArray().map((entry) => this.asDelivered(entry));
  }

  asDelivered({ message, returns }: Entry): AddressedMessage {
    const counted = returns > 0 && this.definition.type === 'quorum';
    return overTheWire(message, counted ? { [Header.deliveryCount]: returns } : undefined);
  }

  /** Whether the message would pass others on some versions of RabbitMQ and not on the rest. */
  mightOvertake({ properties: { priority = 0 } }: Stored): boolean {
    const last = this.definition.type === 'quorum' ? this.ready.tail : undefined;
    return !!last && priority > (last.message.properties.priority ?? 0);
  }

  /** False if the queue is full and refuses it. */
  offer(message: Stored): boolean {
    const { priority = 0, expiration = Infinity, headers } = message.properties;
    const { overflow } = this;
    const taken = this.depth === 0 && this.consumers.all.some((it) => it.hasRoom());
    if (overflow !== 'drop-head' && !taken && this.exceeds(1, message.body.length)) {
      if (overflow === 'reject-publish-dlx') this.host.deadLetter(this, message, 'maxlen');
      return false;
    }
    this.ready.add({
      message,
      place: this.arrivals++,
      priority: Math.min(priority, this.limit('x-max-priority', 0)),
      expiresAt: this.time.now + Math.min(this.limit('x-message-ttl'), Number(expiration)),
      returns: 0,
      // Repeating a retry too would double the copies with every attempt.
      repeat:
        this.host.deliverTwice && !isHelper(this.name) && !isRetryFor(headers?.[Header.queue], this.name),
    });
    this.dispatch();
    while (this.overflows) this.dropHead('maxlen');
    return true;
  }

  /** Hands out the head, which then counts as unacked. */
  take(): Entry | undefined {
    const entry = this.ready.shift();
    if (!entry) return undefined;
    this.unacked++;
    this.delivered++;
    return entry;
  }

  /** Call `dispatch` after it. */
  settle(entry: Entry, settlement: 'ack' | 'requeue' | 'reject'): void {
    this.unacked--;
    if (this.deleted || (settlement === 'ack' && !entry.repeat)) return;
    if (settlement === 'reject') return this.host.deadLetter(this, entry.message, 'rejected');
    entry.returns++;
    if (settlement === 'ack') entry.repeat = false;
    else if (entry.returns > this.limit('x-delivery-limit'))
      return this.host.deadLetter(this, entry.message, 'delivery_limit');
    this.ready.add(entry);
  }

  /** Delivers what can be delivered, and expires what is due. As on the broker, only the head expires. */
  dispatch(): void {
    // A dead letter may lead back here.
    if (this.dispatching) return;
    this.dispatching = true;
    for (let head; (head = this.ready.head);) {
      const subscriber = head.expiresAt >= this.time.now ? this.consumers.takeTurn(this.unacked) : undefined;
      if (subscriber) subscriber.deliver(this.take() as Entry);
      else if (head.expiresAt <= this.time.now) this.dropHead('expired');
      // Unlike a quorum queue, a classic one keeps its limit when messages come back too.
      else if (this.definition.type === 'classic' && this.overflows) this.dropHead('maxlen');
      else break;
    }
    this.dispatching = false;
    this.cancelTtl?.();
    const due = this.ready.head?.expiresAt ?? Infinity;
    this.cancelTtl = due < Infinity ? this.time.at(due, () => this.dispatch()) : undefined;
  }

  subscribe(subscriber: Subscriber): void {
    const { type, singleActiveConsumer } = this.definition;
    const others = this.consumers.all;
    const clash = subscriber.exclusive ? others.length > 0 || singleActiveConsumer : others[0]?.exclusive;
    if (type === 'classic' && clash) throw refusal(403, `${resource('queue', this.name)} in exclusive use`);
    others.push(subscriber);
    this.restartExpiry();
  }

  unsubscribe(subscriber: Subscriber): void {
    if (!this.consumers.remove(subscriber)) return;
    this.restartExpiry();
    if (this.definition.autoDelete && this.consumers.all.length === 0) this.host.deleteQueue(this.name);
  }

  /** Restarts the time after which an unused queue is deleted. */
  restartExpiry(): void {
    const { lifetimes } = this.host.clock;
    const due = lifetimes.now + this.limit('x-expires');
    this.cancelExpiry?.();
    if (due === Infinity || this.consumers.all.length > 0) return;
    this.cancelExpiry = lifetimes.at(due, () => this.host.deleteQueue(this.name));
  }

  purge(): number {
    const count = this.ready.clear();
    this.dispatch();
    return count;
  }

  delete(): number {
    this.deleted = true;
    this.cancelExpiry?.();
    for (const subscriber of this.consumers.all.splice(0)) subscriber.cancelled();
    return this.purge();
  }

  private get overflow(): unknown {
    return this.definition.arguments['x-overflow'] ?? 'drop-head';
  }

  private get overflows(): boolean {
    return this.overflow === 'drop-head' && this.exceeds(0, 0);
  }

  private dropHead(reason: DeathReason): void {
    this.host.deadLetter(this, (this.ready.shift() as Entry).message, reason);
    this.dispatch();
  }

  private exceeds(moreMessages: number, moreBytes: number): boolean {
    return (
      this.depth + moreMessages > this.limit('x-max-length') ||
      this.ready.bytes + moreBytes > this.limit('x-max-length-bytes')
    );
  }

  private limit(argument: string, otherwise = Infinity): number {
    return (this.definition.arguments[argument] as number | undefined) ?? otherwise;
  }
}
