import {
  DIRECT_REPLY_TO,
  routeMessage,
  type AddressedMessage,
  type Binding,
  type Queue,
} from 'nestjs-warren';
import { isFailedCopy, type Journal } from '../inspection/journal.js';
import type { VirtualClock } from '../time/virtual-clock.js';
import { deadLetter, store, wouldCycle, type DeathReason, type Stored } from './dead-letter.js';
import { Exchanges } from './exchanges.js';
import { isHelper } from './helper-queues.js';
import { MemoryQueue, type QueueHost } from './memory-queue.js';
import { assertModelled } from './modelled.js';
import { assertEquivalent, notFound, notModelled, refusal, resource } from './refusals.js';

/** The broker's answer to a publish, and the queues that took the message. */
export interface PublishResult {
  answer: 'routed' | 'unroutable' | 'nacked';
  queues: string[];
}

/** How often a quorum queue offers a dead letter that nobody has taken. */
const DEAD_LETTER_INTERVAL = 180_000;

const settingsOf = (it: Queue): Record<string, unknown> => ({
  durable: it.durable,
  auto_delete: it.autoDelete,
  'x-queue-type': it.type,
  ...it.arguments,
});

/** One virtual host of RabbitMQ, in memory. It throws what the broker would refuse. */
export class MemoryBroker implements QueueHost {
  readonly exchanges = new Exchanges();
  readonly queues = new Map<string, MemoryQueue>();
  /** The channels that take direct replies, by their address. */
  readonly replyAddresses = new Map<string, (reply: AddressedMessage) => void>();

  constructor(
    readonly clock: VirtualClock,
    readonly journal: Journal,
    readonly deliverTwice: boolean,
  ) {}

  /** `user` is the connection that asks. */
  queue(name: string, user: object): MemoryQueue {
    const queue = this.queues.get(name);
    if (!queue) throw notFound('queue', name);
    if (queue.owner && queue.owner !== user) throw locked(name);
    return queue;
  }

  declareQueue(name: string, definition: Queue, user: object): MemoryQueue {
    assertModelled(definition);
    if (!this.queues.has(name))
      this.queues.set(name, new MemoryQueue(name, definition, definition.exclusive ? user : undefined, this));
    const queue = this.queue(name, user);
    if (definition.exclusive !== queue.definition.exclusive) throw locked(name);
    assertEquivalent('queue', name, settingsOf(definition), settingsOf(queue.definition));
    if (definition.type === 'classic') queue.restartExpiry();
    return queue;
  }

  deleteQueue(name: string): number {
    const queue = this.queues.get(name);
    this.queues.delete(name);
    this.exchanges.unbindAll('queue', name);
    return queue?.delete() ?? 0;
  }

  bind(binding: Binding, user: object): void {
    if (binding.destinationType === 'queue') this.queue(binding.destination, user);
    this.exchanges.bind(binding);
  }

  /** Takes over `sent`. */
  publish(sent: AddressedMessage): PublishResult {
    const { exchange, routingKey } = sent;
    if (exchange === '' && routingKey.startsWith(`${DIRECT_REPLY_TO}.`)) {
      this.replyAddresses.get(routingKey)?.(sent);
      return { answer: 'routed', queues: [] };
    }
    this.checkExchange(exchange);
    const message = store(sent);
    const targets = this.route(message);
    const overtaken = !isFailedCopy(message) && targets.find((it) => it.mightOvertake(message));
    if (overtaken) {
      throw notModelled(
        `priorities among the messages that wait in the quorum queue "${overtaken.name}"`,
        'They differ between versions of RabbitMQ. Give the queue a maxPriority.',
      );
    }
    const queues = offer(message, targets);
    if (targets.length === 0) return { answer: 'unroutable', queues };
    return { answer: queues.length === targets.length ? 'routed' : 'nacked', queues };
  }

  checkExchange(exchange: string): void {
    if (exchange !== '' && this.exchanges.require(exchange).internal)
      throw refusal(403, `cannot publish to internal ${resource('exchange', exchange)}`);
  }

  private route({ exchange, keys, properties }: Stored): MemoryQueue[] {
    const names = new Set(
      keys.flatMap((key) => [...routeMessage(this.exchanges, exchange, key, properties.headers)]),
    );
    return [...names].flatMap((name) => this.queues.get(name) ?? []);
  }

  deadLetter(source: MemoryQueue, message: Stored, reason: DeathReason): void {
    const { name, definition } = source;
    if (definition.deadLetterExchange === undefined) return;
    const letter = deadLetter(message, name, definition, reason, this.clock.now());
    const forward = (): void => {
      const targets = this.route(letter).filter((it) => !wouldCycle(letter, it.name));
      const takers = offer(letter, targets);
      if (takers.length > 0) {
        if (!isHelper(name)) this.journal.noteParked(letter, takers);
      } else if (definition.arguments['x-dead-letter-strategy'] === 'at-least-once') {
        const { lifetimes } = this.clock;
        lifetimes.at(
          lifetimes.now + DEAD_LETTER_INTERVAL,
          () => this.queues.get(name) === source && forward(),
        );
      }
    };
    forward();
  }
}

/** Returns the names of the queues that took it. */
function offer(message: Stored, targets: MemoryQueue[]): string[] {
  return targets.filter((queue) => queue.offer(message)).map(({ name }) => name);
}

function locked(name: string): Error {
  return refusal(405, `cannot obtain exclusive access to locked ${resource('queue', name)}`);
}
