import { ChannelPool } from '../connection/channel-pool.js';
import type { Connection } from '../connection/connection.js';
import { ReplyCode, replyCodeOf, type DriverChannel, type QueueInfo } from '../connection/driver.js';
import { withTimeout } from '../support/time.js';
import { Binding } from '../topology/binding.js';
import type { Arguments, Declarable, ManagedDeclarable } from '../topology/declarable.js';
import { anonymousName, type Queue } from '../topology/queue.js';
import { describe, type Topology } from '../topology/topology.js';
import { DeclaredQueues } from './declared-queues.js';
import { inDependencyOrder } from './prerequisites.js';
import { differenceOf, explainRefusal, isMissing } from './refusals.js';

const CHANNELS = 8;
const LOGIN_TIMEOUT = 15_000;
/** A call about a broken queue may never be answered, and would keep its channel from all others. */
const CALL_TIMEOUT = 60_000;

/** Makes declarations and other administrative calls, on channels that may be thrown away. */
export class Declarer {
  /** Helper queues that another client has created with other arguments, perhaps as streams. */
  readonly foreign = new Set<string>();
  private readonly channels: ChannelPool;
  private readonly helpers = new Map<string, Promise<void>>();
  private readonly aliases = new Map<string, string>();
  private readonly queues = new DeclaredQueues();

  constructor(
    private readonly connection: Connection,
    private readonly topology: Topology,
    private readonly declareManaged: (declarable: ManagedDeclarable) => Promise<void>,
  ) {
    this.channels = new ChannelPool(() => connection.openChannel(), CHANNELS);
  }

  /** Forgets what held for the connection that was lost. */
  reset(): void {
    this.helpers.clear();
    this.aliases.clear();
  }

  /** The name that a queue has on the broker. Only an anonymous queue's can differ. */
  actualName(queue: string): string {
    return this.aliases.get(queue) ?? queue;
  }

  /**
   * The arguments that a queue had on the broker when it was last declared, which may lack our defaults.
   * Nothing if this app has not declared it. A policy's settings are not among them.
   */
  actualArguments(queue: string): Arguments | undefined {
    return this.queues.argumentsOf(queue);
  }

  /** Forgets a queue that has been deleted. */
  forget(queue: string): void {
    this.queues.forget(queue);
  }

  async call<T>(subject: string, work: (channel: DriverChannel) => Promise<T>, origin?: string): Promise<T> {
    let used: DriverChannel | undefined;
    const noAnswer = (): Error => new Error(`the broker did not answer within ${CALL_TIMEOUT} ms`);
    const attempt = (): Promise<T> =>
      this.channels.use((channel) => withTimeout(CALL_TIMEOUT, work((used = channel)), noAnswer));
    try {
      return await attempt().catch((error: unknown) => {
        if (!used?.staleLogin) throw error;
        return this.connection.whenRestored(LOGIN_TIMEOUT).then(attempt);
      });
    } catch (error) {
      throw explainRefusal(error, subject, origin);
    }
  }

  /** Nothing if the queue does not exist. */
  queueInfo(queue: string): Promise<QueueInfo | undefined> {
    return this.call(`Queue "${queue}"`, (channel) =>
      channel.checkQueue(this.actualName(queue)).catch((error: unknown) => {
        if (isMissing(error)) return undefined;
        throw error;
      }),
    );
  }

  /** Declares targets before their sources. One failure does not keep the rest from being declared. */
  async declare(declarables: readonly Declarable[], tried?: (it: Declarable) => void): Promise<void> {
    const results = await Promise.allSettled(
      inDependencyOrder(declarables, (it) => this.declareOne(it).finally(() => tried?.(it))),
    );
    const failure = results.find((result) => result.status === 'rejected');
    if (failure) throw failure.reason;
  }

  /** The latest declaration of one of our own queues on this connection. */
  helperDeclaration(queue: Queue): Promise<void> | undefined {
    return this.helpers.get(queue.name);
  }

  /** Declares one of our own queues with its routes, unless that has been done since the declaration `stale`. */
  declareHelper(queue: Queue, routes: readonly Declarable[], stale?: Promise<void>): Promise<void> {
    let declared = this.helpers.get(queue.name);
    if (declared && declared !== stale) return declared;
    declared = this.declareHelperQueue(queue).then(() => this.declare(routes));
    declared.catch(() => this.helpers.delete(queue.name));
    this.helpers.set(queue.name, declared);
    return declared;
  }

  private async declareHelperQueue(queue: Queue): Promise<void> {
    try {
      await this.declareOne(this.topology.queue(queue.name) ?? queue);
    } catch (error) {
      // A queue that only has to hold messages will do with whatever arguments somebody gave it.
      const differs = differenceOf((error as Error).cause);
      if (!differs || queue.deadLetterExchange !== undefined) throw error;
      this.foreign.add(queue.name);
    }
  }

  private async declareOne(it: Declarable): Promise<void> {
    if (it.kind === 'managed') return this.declareManaged(it);
    if (it.kind === 'queue') return this.queues.declare(it, (attempt) => this.declareQueue(it, attempt));
    await this.call(
      describe(it),
      (channel) =>
        it.kind === 'exchange' ? channel.declareExchange(it) : channel.bind(this.actualBinding(it)),
      this.topology.originOf(it),
    );
  }

  private async declareQueue(queue: Queue, definition: Queue): Promise<void> {
    const declare = (channel: DriverChannel): Promise<QueueInfo> =>
      channel.declareQueue(this.actualName(queue.name), definition);
    try {
      await this.call(describe(queue), declare, this.topology.originOf(queue));
    } catch (error) {
      if (replyCodeOf((error as Error).cause) !== ReplyCode.locked || !queue.anonymous) throw error;
      // The name is held by our own lost connection, or by another app in this process.
      this.aliases.set(queue.name, anonymousName());
      await this.call(describe(queue), declare);
    }
  }

  actualBinding(binding: Binding): Binding {
    const queue = binding.destinationType === 'queue' && this.aliases.get(binding.destination);
    const { exchange, key, arguments: args } = binding;
    return queue ? new Binding({ queue, exchange, key, arguments: args }) : binding;
  }
}
