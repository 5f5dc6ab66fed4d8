import type {
  Clock,
  ConnectionSettings,
  Declarable,
  DriverConnection,
  DriverObserver,
  IdempotencyStore,
  ManagedDeclarable,
  MessageContract,
  Queue,
  RabbitDriver,
} from 'nestjs-warren';
import { invalidOptions } from '../../rabbitmq/src/internal.js';
import { MemoryConnection } from './broker/memory-connection.js';
import type { ParkedMessage, SentFilter } from './inspection/journal.js';
import type { TestMessage } from './inspection/reader.js';
import { resolveOptions, type KitSettings, type RabbitTestKitOptions } from './options.js';
import { KitOutboxes, type TestOutbox } from './outbox/test-outbox.js';
import { BrokerHandle, type DeliverArguments, type TestBroker } from './test-broker.js';
import { Scheduler } from './time/scheduler.js';

/**
 * RabbitMQ in memory, with a clock of its own: `.overrideProvider(RABBIT_DRIVER).useValue(kit)`.
 * Its `TestBroker` methods concern the connection that has no name.
 */
export class RabbitTestKit implements RabbitDriver, TestBroker {
  readonly clock: Clock;
  private readonly settings: KitSettings;
  private readonly scheduler: Scheduler;
  private readonly outboxes: KitOutboxes;
  private readonly handles = new Map<string | undefined, BrokerHandle>();

  constructor(options: RabbitTestKitOptions = {}) {
    this.settings = resolveOptions(options);
    this.scheduler = new Scheduler(
      () => [...this.handles.values()].flatMap(({ broker }) => [...broker.queues.values()]),
      this.settings,
    );
    this.clock = this.scheduler.clock;
    this.outboxes = new KitOutboxes(this.scheduler);
  }

  /** The outbox in memory that has taken the place of the module's. */
  get outbox(): TestOutbox {
    return this.outboxes;
  }

  /** For the module. */
  adaptOptions<Options extends { urls: unknown; idempotencyStore?: unknown; outbox?: unknown }>(
    options: Options,
  ): Options {
    const { idempotencyStore: replacement, keepOutbox } = this.settings;
    const own = options.idempotencyStore as IdempotencyStore | undefined;
    const idempotencyStore = own && (replacement ?? own);
    const inMemory =
      options.outbox && !keepOutbox ? this.outboxes.replace(idempotencyStore, !!replacement) : {};
    return { ...options, urls: options.urls || 'amqp://test-kit.invalid', idempotencyStore, ...inMemory };
  }

  /** Waits until every handler has ended and nothing is left to deliver, skipping retry, delay and batch waits. */
  idle(): Promise<void> {
    return this.scheduler.idle();
  }

  /** Lets exactly `ms` pass on the kit's clock, and waits for what that brings. Only this makes TTLs run out. */
  async advance(ms: number): Promise<void> {
    if (!Number.isFinite(ms) || ms < 0)
      throw invalidOptions('advance() takes a number of milliseconds, from 0.');
    await this.scheduler.run(ms);
  }

  /** The broker of the `RabbitModule` that has this `name`. */
  connection(name: string): TestBroker {
    return this.handle(name);
  }

  declare(...declarables: Declarable[]): void {
    this.handle().declare(...declarables);
  }

  readonly deliver: TestBroker['deliver'] = (...args: DeliverArguments) => this.handle().deliver(...args);

  readonly sent: TestBroker['sent'] = (filter?: SentFilter | MessageContract) =>
    this.handle().sent<never>(filter);

  parked<Payload = unknown>(queue?: string | Queue): ParkedMessage<Payload>[] {
    return this.handle().parked(queue);
  }

  messages<Payload = unknown>(queue: string | Queue): TestMessage<Payload>[] {
    return this.handle().messages(queue);
  }

  clear(): void {
    this.handle().clear();
  }

  /** For the module. */
  connect(settings: ConnectionSettings, observer: DriverObserver): DriverConnection {
    const handle = this.handle(settings.name);
    handle.used = true;
    this.scheduler.tasks.later(() => observer.connected('the test kit'));
    return new MemoryConnection(handle.broker, this.scheduler, settings);
  }

  /** For the module. */
  declareManaged(declarable: ManagedDeclarable): void {
    this.declare(declarable);
  }

  private handle(name?: string): BrokerHandle {
    if (this.settings.oneBroker) name = undefined;
    const handle = this.handles.get(name) ?? new BrokerHandle(this.scheduler, this.settings, name);
    this.handles.set(name, handle);
    return handle;
  }
}
