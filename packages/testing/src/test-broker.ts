import { randomUUID } from 'node:crypto';
import {
  nameOf,
  RabbitError,
  withParts,
  type Declarable,
  type InputOf,
  type MessageContract,
  type MessageProperties,
  type Queue,
} from 'nestjs-warren';
import {
  beforeRouting,
  HelperName,
  standsFor,
  inWireForm,
  isContract,
  matchContracts,
  prepareSend,
  invalidOptions,
} from '../../rabbitmq/src/internal.js';
import { MemoryBroker, type PublishResult } from './broker/memory-broker.js';
import type { MemoryQueue } from './broker/memory-queue.js';
import { notModelled } from './broker/refusals.js';
import { overTheWire } from './broker/wire.js';
import { Journal, type ParkedMessage, type SentFilter } from './inspection/journal.js';
import { reader, type Reader, type TestMessage } from './inspection/reader.js';
import type { KitSettings } from './options.js';
import type { Scheduler } from './time/scheduler.js';

/** `routingKey` is for a contract whose key is a pattern. */
type ContractProperties = MessageProperties & { routingKey?: string };

type PlainArguments = [
  exchange: string,
  routingKey: string,
  payload: unknown,
  properties?: MessageProperties,
];
type ContractArguments = [contract: MessageContract, payload: unknown, properties?: ContractProperties];
export type DeliverArguments = PlainArguments | ContractArguments;

/** What a test can do with one of the kit's brokers. */
export interface TestBroker {
  /** Declares what other services or an operator would have. Call it before `app.init()`. */
  declare(...declarables: Declarable[]): void;
  /** Sends as another service would, and waits as `idle()` does. Rejects if no queue takes the message. */
  deliver(
    exchange: string,
    routingKey: string,
    payload: unknown,
    properties?: MessageProperties,
  ): Promise<void>;
  /** Sends a message of a contract, checked as `publish` checks it. */
  deliver<C extends MessageContract>(
    contract: C,
    payload: InputOf<C>,
    properties?: ContractProperties,
  ): Promise<void>;
  /** What the app has sent of one contract, oldest first. */
  sent<C extends MessageContract>(contract: C): TestMessage<InputOf<C>>[];
  /** What the app has sent with success, oldest first, without retries and parked copies. */
  sent<Payload = unknown>(filter?: SentFilter): TestMessage<Payload>[];
  /** What has been parked or dead-lettered, oldest first; with `queue`, what failed in that one or went to it. */
  parked<Payload = unknown>(queue?: string | Queue): ParkedMessage<Payload>[];
  /** What waits in a queue now, in the order of delivery, after what waits in its partitions. It stays there. */
  messages<Payload = unknown>(queue: string | Queue): TestMessage<Payload>[];
  /** Forgets what was sent and parked, and empties the queues. */
  clear(): void;
}

const STAGES = ['exchange', 'queue', 'binding', 'managed'];

/** A test's side of one broker. */
export class BrokerHandle implements TestBroker {
  readonly broker: MemoryBroker;
  /** Whether an app has connected. */
  used = false;
  private readonly read: Reader;

  constructor(
    private readonly scheduler: Scheduler,
    private readonly settings: KitSettings,
    private readonly name: string | undefined,
  ) {
    this.read = reader(settings);
    const journal = new Journal(this.read, (name) =>
      [this.broker.queues.get(name), ...this.partitionsOf(name)].some((it) => it?.unacked),
    );
    this.broker = new MemoryBroker(scheduler.clock, journal, settings.deliverTwice);
  }

  declare(...declarables: Declarable[]): void {
    const { broker } = this;
    for (const it of withParts(declarables).sort((a, b) => STAGES.indexOf(a.kind) - STAGES.indexOf(b.kind))) {
      if (it.kind === 'exchange') broker.exchanges.declare(it);
      else if (it.kind === 'queue') broker.declareQueue(it.name, it, this);
      else if (it.kind === 'binding') broker.bind(it, this);
      else if (!this.settings.skipLinks)
        throw notModelled(`the ${it.type} "${it.name}"`, 'To test without it, set skipLinks: true.');
    }
  }

  async deliver(...args: DeliverArguments): Promise<void> {
    if (typeof args[0] === 'string') return this.deliverTo(...(args as PlainArguments));
    const [contract, payload, properties = {}] = args as ContractArguments;
    const { exchange, routingKey, options, check } = prepareSend(
      contract,
      payload,
      properties,
      this.settings.converter,
    );
    await this.deliverTo(exchange, routingKey, (await check.checked).payload, options);
  }

  private async deliverTo(
    exchange: string,
    routingKey: string,
    payload: unknown,
    given: MessageProperties = {},
  ): Promise<void> {
    const { body, properties: own } = this.settings.converter.toMessage(payload, {
      routingKey,
      type: given.type,
    });
    const defaults = { messageId: randomUUID(), timestamp: Math.floor(Date.now() / 1000), deliveryMode: 2 };
    const properties = { ...defaults, ...own, ...given, headers: { ...own.headers, ...given.headers } };
    const message = inWireForm({ exchange, routingKey, body, properties });
    const broker = this.connected();
    if (exchange !== '' && !broker.exchanges.exchange(exchange)) {
      throw new RabbitError(
        'EXCHANGE_NOT_FOUND',
        `Exchange "${exchange}" does not exist. If another service declares it, use kit.declare().`,
      );
    }
    assertTaken(broker.publish(overTheWire(message)), exchange, routingKey);
    await this.scheduler.idle();
  }

  sent<Payload>(filter: SentFilter | MessageContract = {}): TestMessage<Payload>[] {
    if (isContract(filter)) return this.sent<Payload>().filter((it) => isOf(filter, it));
    // A filter that is not understood would match everything, and the test would pass on the wrong message.
    if (
      typeof filter !== 'object' ||
      Object.keys(filter).some((key) => key !== 'exchange' && key !== 'routingKey')
    )
      throw invalidOptions('sent() takes nothing, a contract, or { exchange, routingKey }.');
    return this.connected().journal.sent(filter) as TestMessage<Payload>[];
  }

  parked<Payload>(queue?: string | Queue): ParkedMessage<Payload>[] {
    const parked = this.connected().journal.parked(queue === undefined ? undefined : nameOf(queue));
    if (queue !== undefined && parked.length === 0) this.find(queue);
    return parked as ParkedMessage<Payload>[];
  }

  messages<Payload>(queue: string | Queue): TestMessage<Payload>[] {
    const routed = this.partitionsOf(nameOf(queue))
      .flatMap((it) => it.waiting().map(beforeRouting))
      .flatMap(({ message, routing }) => {
        const members = this.read(message);
        return members.length > 1 ? members.filter((_, index) => standsFor(routing, index)) : members;
      });
    return [...routed, ...this.find(queue).waiting().flatMap(this.read)] as TestMessage<Payload>[];
  }

  clear(): void {
    this.broker.journal.clear();
    for (const queue of this.broker.queues.values()) queue.purge();
  }

  private partitionsOf(queue: string): MemoryQueue[] {
    const found: MemoryQueue[] = [];
    for (let it; (it = this.broker.queues.get(HelperName.partition(queue, found.length)));) found.push(it);
    return found;
  }

  /** A broker that no app uses must not pass for one to which nothing was sent. */
  private connected(): MemoryBroker {
    if (this.used) return this.broker;
    throw invalidOptions(
      `No RabbitModule ${this.name === undefined ? 'without a name' : `named "${this.name}"`} has connected to the kit. ` +
        'Override RABBIT_DRIVER with it and await app.init(). For a named module, use kit.connection(name).',
    );
  }

  /** A misspelt name must not pass for an empty queue. */
  private find(queue: string | Queue): MemoryQueue {
    const { queues } = this.connected();
    const found = queues.get(nameOf(queue));
    if (found) return found;
    throw invalidOptions(
      `There is no queue "${nameOf(queue)}". There are: ${[...queues.keys()].join(', ') || 'none'}.`,
    );
  }
}

function isOf(contract: MessageContract, message: TestMessage): boolean {
  const { found, addressed } = matchContracts([{ contract }], { ...message, type: message.properties.type });
  return addressed && found.length > 0;
}

function assertTaken({ answer }: PublishResult, exchange: string, routingKey: string): void {
  const subject = `The message to exchange "${exchange}" with key "${routingKey}"`;
  if (answer === 'nacked') throw new RabbitError('NACKED', `${subject} was refused by a full queue.`);
  if (answer === 'unroutable')
    throw new RabbitError('UNROUTABLE', `${subject} reached no queue. Check the key and the bindings.`);
}
