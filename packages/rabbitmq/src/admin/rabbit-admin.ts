import type { Channel } from 'amqplib';
import type { Connection } from '../connection/connection.js';
import type { DriverChannel, QueueInfo } from '../connection/driver.js';
import { invalidOptions } from '../support/errors.js';
import type { Binding } from '../topology/binding.js';
import { nameOf, type Declarable, type ManagementAccess } from '../topology/declarable.js';
import type { TopologyDifference } from '../topology/difference.js';
import type { Exchange } from '../topology/exchange.js';
import type { Queue } from '../topology/queue.js';
import { nameFault } from '../topology/rules.js';
import { describe, withParts, type Topology } from '../topology/topology.js';
import type { Declarer } from './declarer.js';
import type { ManagedBroker } from './management-api.js';

/** @internal */
export interface AdminBroker extends ManagedBroker {
  readonly topology: Topology;
  readonly declarer: Declarer;
  readonly consuming: Connection;
  /** Waits through a short outage, and rejects after a long one. */
  whenReady(): Promise<void>;
}

/** Declares, deletes, purges and inspects at run time. What it declares is declared again after a reconnect. */
export class RabbitAdmin {
  /** @internal */
  constructor(
    private readonly broker: AdminBroker,
    private readonly compare: () => Promise<TopologyDifference[]>,
  ) {}

  /** How to reach the management API, if the module has the `management` option. */
  get management(): ManagementAccess | undefined {
    return this.broker.management;
  }

  async declare(...declarables: Declarable[]): Promise<void> {
    const { topology, declarer } = this.broker;
    const all = withParts(declarables);
    for (const declarable of all) topology.check(declarable, 'RabbitAdmin');
    await this.broker.whenReady();
    await declarer.declare(all);
    topology.add(all, 'RabbitAdmin');
  }

  declareQueue(queue: Queue): Promise<void> {
    return this.declare(queue);
  }

  declareExchange(exchange: Exchange): Promise<void> {
    return this.declare(exchange);
  }

  declareBinding(binding: Binding): Promise<void> {
    return this.declare(binding);
  }

  async removeBinding(binding: Binding): Promise<void> {
    const { topology, declarer } = this.broker;
    await this.broker.whenReady();
    await declarer.call(describe(binding), (channel) => channel.unbind(declarer.actualBinding(binding)));
    topology.removeBinding(binding);
  }

  /** Deletes a queue with its messages, and returns how many those were. Stop its listeners first. */
  async deleteQueue(queue: string | Queue): Promise<number> {
    const count = await this.onQueue(queue, (channel, name) => channel.deleteQueue(name));
    this.broker.topology.remove('queue', nameOf(queue));
    this.broker.declarer.forget(nameOf(queue));
    return count;
  }

  async deleteExchange(exchange: string | Exchange): Promise<void> {
    const name = await this.whenReadyFor('exchange', exchange);
    await this.broker.declarer.call(`Exchange "${name}"`, (channel) => channel.deleteExchange(name));
    this.broker.topology.remove('exchange', name);
  }

  /** Removes the messages that wait in a queue, and returns how many those were. */
  purgeQueue(queue: string | Queue): Promise<number> {
    return this.onQueue(queue, (channel, name) => channel.purgeQueue(name));
  }

  /** A queue's depth and consumers, or nothing if it does not exist. */
  async getQueueInfo(queue: string | Queue): Promise<QueueInfo | undefined> {
    return this.broker.declarer.queueInfo(await this.whenReadyFor('queue', queue));
  }

  /**
   * How the broker differs from what the app declares and relies on, the worst first. It only reads the management
   * API, and so works before `app.init()`.
   */
  diff(): Promise<TopologyDifference[]> {
    return this.compare();
  }

  /**
   * Lends a new amqplib channel, and closes it when `work` ends. None of this package's guarantees hold on it.
   * Do not publish on it: during an alarm that would block the connection that listeners use.
   */
  async withChannel<T>(work: (channel: Channel) => Promise<T>): Promise<T> {
    await this.broker.whenReady();
    const channel = await this.broker.consuming.openChannel();
    try {
      return await work(channel.raw as Channel);
    } finally {
      await channel.close();
    }
  }

  private async onQueue<T>(
    queue: string | Queue,
    work: (channel: DriverChannel, name: string) => Promise<T>,
  ): Promise<T> {
    const { declarer } = this.broker;
    const name = await this.whenReadyFor('queue', queue);
    return declarer.call(`Queue "${name}"`, (channel) => work(channel, declarer.actualName(name)));
  }

  /** To the broker, an empty name means the queue that the channel last declared. */
  private async whenReadyFor(kind: string, target: string | { name: string }): Promise<string> {
    const fault = nameFault(nameOf(target));
    if (fault) throw invalidOptions(`The ${kind} given to RabbitAdmin ${fault}`);
    await this.broker.whenReady();
    return nameOf(target);
  }
}
