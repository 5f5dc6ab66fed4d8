import { randomUUID } from 'node:crypto';
import {
  DIRECT_REPLY_TO,
  type AddressedMessage,
  type Binding,
  type DriverChannel,
  type Exchange,
  type Queue,
  type QueueInfo,
  type ReceivedMessage,
} from 'nestjs-warren';
import type { Scheduler } from '../time/scheduler.js';
import type { Subscriber } from './consumers.js';
import type { MemoryBroker } from './memory-broker.js';
import type { MemoryQueue } from './memory-queue.js';
import { NO_RAW_CHANNEL } from './modelled.js';
import type { Entry } from './ready-list.js';
import { notModelled, refusal, resource } from './refusals.js';
import { Unacked } from './unacked.js';
import { overTheWire } from './wire.js';

/** The connection of a channel. */
export interface ChannelOwner {
  readonly broker: MemoryBroker;
  readonly scheduler: Scheduler;
  /** Unknown if a function or a certificate supplies it. */
  readonly user: string | undefined;
}

type Receive = Parameters<DriverChannel['consume']>[2];
type ReturnListener = Parameters<DriverChannel['onReturn']>[0];

/** The broker acts on a call at once, and the app hears of it in a later turn. */
export class MemoryChannel implements DriverChannel {
  closed = false;
  readonly raw = NO_RAW_CHANNEL;
  private readonly broker: MemoryBroker;
  private readonly unacked = new Unacked();
  private readonly closeListeners = new Set<(refusal?: Error) => void>();
  private readonly returnListeners: ReturnListener[] = [];
  /** Set as soon as the broker has closed its end. */
  private ended?: Promise<void>;
  private unsubscribe?: () => void;
  private replyAddress?: string;

  constructor(private readonly owner: ChannelOwner) {
    this.broker = owner.broker;
  }

  onClose(listener: (refusal?: Error) => void): () => void {
    this.closeListeners.add(listener);
    return () => void this.closeListeners.delete(listener);
  }

  close(): Promise<void> {
    this.closed = true;
    return this.end();
  }

  declareQueue(name: string, definition: Queue): Promise<QueueInfo> {
    return this.call(() => this.broker.declareQueue(name, definition, this.owner).info);
  }

  declareExchange(exchange: Exchange): Promise<void> {
    return this.call(() => this.broker.exchanges.declare(exchange));
  }

  bind(binding: Binding): Promise<void> {
    return this.call(() => this.broker.bind(binding, this.owner));
  }

  unbind(binding: Binding): Promise<void> {
    return this.call(() => this.broker.exchanges.unbind(binding));
  }

  roundTrip(): Promise<void> {
    return this.call(() => undefined);
  }

  checkQueue(name: string): Promise<QueueInfo> {
    return this.call(() => this.queue(name).info);
  }

  checkAddress({ exchange }: { exchange: string }): Promise<void> {
    return this.call(() => this.broker.checkExchange(exchange));
  }

  purgeQueue(name: string): Promise<number> {
    return this.call(() => this.queue(name).purge());
  }

  deleteQueue(name: string, ifIdle = false): Promise<number> {
    return this.call(() => {
      if (!this.broker.queues.has(name)) return 0;
      const { messageCount, consumerCount } = this.queue(name).info;
      if (ifIdle && messageCount + consumerCount > 0) throw refusal(406, `${resource('queue', name)} in use`);
      return this.broker.deleteQueue(name);
    });
  }

  deleteExchange(name: string, ifUnused = false): Promise<void> {
    return this.call(() => {
      const [binding] = this.broker.exchanges.bindingsFrom(name);
      if (ifUnused && binding) throw refusal(406, `${resource('exchange', name)} in use`);
      this.broker.exchanges.delete(name);
    });
  }

  publish(original: AddressedMessage, mandatory: boolean, confirmed?: (error: unknown) => void): void {
    this.cast(() => {
      const message = overTheWire(original);
      this.checkUser(message);
      this.addressReply(message);
      const { answer, queues } = this.broker.publish(message);
      if (answer === 'routed' || (answer === 'unroutable' && !mandatory))
        this.broker.journal.notePublished(message, queues);
      this.notify(() => {
        if (answer === 'unroutable' && mandatory)
          for (const listener of this.returnListeners) listener(message, 312, 'NO_ROUTE');
        confirmed?.(answer === 'nacked' ? new Error('message nacked') : null);
      });
    });
  }

  onReturn(listener: ReturnListener): void {
    this.returnListeners.push(listener);
  }

  consume(...[name, options, receive]: Parameters<DriverChannel['consume']>): Promise<void> {
    return this.call(() => {
      if (name === DIRECT_REPLY_TO) return this.takeReplies(receive);
      if (options.noAck) throw notModelled('consumers that do not ack');
      const queue = this.queue(name);
      this.unacked.newConsumer();
      const subscriber: Subscriber = {
        priority: options.priority ?? 0,
        exclusive: options.exclusive ?? false,
        hasRoom: () => this.unacked.ofConsumer < (options.prefetch || Infinity),
        deliver: (entry) => {
          const message = this.handOut(queue, entry);
          this.notify(() => receive(message));
        },
        cancelled: () => this.notify(() => receive(undefined)),
      };
      queue.subscribe(subscriber);
      this.unsubscribe = (): void => {
        queue.unsubscribe(subscriber);
        // A standby may take over, but only once a closing channel has put its deliveries back.
        this.owner.scheduler.tasks.later(() => queue.dispatch());
      };
      queue.dispatch();
    });
  }

  cancel(): Promise<void> {
    return this.call(() => this.stopConsuming());
  }

  get(name: string): Promise<ReceivedMessage | undefined> {
    return this.call(() => {
      const queue = this.queue(name);
      const entry = queue.take();
      queue.restartExpiry();
      queue.dispatch();
      return entry && this.handOut(queue, entry);
    });
  }

  ack(deliveryTag: number, multiple: boolean): void {
    this.cast(() => this.unacked.settle(deliveryTag, multiple, 'ack'));
  }

  reject(deliveryTag: number, requeue: boolean): void {
    this.cast(() => this.unacked.settle(deliveryTag, false, requeue ? 'requeue' : 'reject'));
  }

  private queue(name: string): MemoryQueue {
    return this.broker.queue(name, this.owner);
  }

  private handOut(queue: MemoryQueue, entry: Entry): ReceivedMessage {
    const deliveryTag = this.unacked.add(queue, entry);
    return { ...queue.asDelivered(entry), redelivered: entry.returns > 0, deliveryTag };
  }

  private checkUser({ properties: { userId } }: AddressedMessage): void {
    const { user } = this.owner;
    if (userId === undefined || userId === user) return;
    if (user === undefined) throw notModelled('a userId, unless the URL or fixed credentials name the user');
    throw refusal(406, `user_id property set to '${userId}' but authenticated user was '${user}'`);
  }

  private takeReplies(receive: Receive): void {
    const address = (this.replyAddress = `${DIRECT_REPLY_TO}.${randomUUID()}`);
    this.broker.replyAddresses.set(address, (reply) => {
      this.owner.scheduler.answered(`${address} ${reply.properties.correlationId}`);
      this.notify(() => receive({ ...overTheWire(reply), redelivered: false, deliveryTag: 0 }));
    });
    this.unsubscribe = (): void => void this.broker.replyAddresses.delete(address);
  }

  private addressReply({ properties }: AddressedMessage): void {
    if (properties.replyTo !== DIRECT_REPLY_TO) return;
    if (!this.replyAddress) throw refusal(406, 'fast reply consumer does not exist');
    properties.replyTo = this.replyAddress;
    this.owner.scheduler.requested(`${this.replyAddress} ${properties.correlationId}`);
  }

  private stopConsuming(): void {
    this.unsubscribe?.();
    this.unsubscribe = undefined;
  }

  /** A method that the broker answers. */
  private async call<T>(work: () => T): Promise<T> {
    if (this.ended) throw new Error('Channel closed');
    try {
      const result = work();
      await new Promise<void>((resolve) => this.owner.scheduler.tasks.later(resolve));
      return result;
    } catch (error) {
      await this.end(error as Error);
      throw error;
    }
  }

  /** A method that the broker answers only by closing the channel. */
  private cast(work: () => void): void {
    if (this.ended) return;
    this.owner.scheduler.tasks.noteActivity();
    try {
      work();
    } catch (error) {
      void this.end(error as Error);
    }
  }

  private notify(callback: () => void): void {
    this.owner.scheduler.tasks.later(() => this.closed || callback());
  }

  private end(cause?: Error): Promise<void> {
    if (this.ended) return this.ended;
    this.ended = new Promise((resolve) => {
      this.owner.scheduler.tasks.later(() => {
        this.closed = true;
        for (const listener of this.closeListeners) listener(cause);
        resolve();
      });
    });
    this.stopConsuming();
    this.unacked.requeueAll();
    return this.ended;
  }
}
