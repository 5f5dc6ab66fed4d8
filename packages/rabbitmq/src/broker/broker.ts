import { Declarer } from '../admin/declarer.js';
import { FailingQueues } from '../admin/failing-queues.js';
import { routeNeedsAny } from '../admin/prerequisites.js';
import { QueueRenewal } from '../admin/queue-renewal.js';
import { isLasting } from '../admin/refusals.js';
import { TopologyRecovery } from '../admin/topology-recovery.js';
import { Connection, type ConnectionStatus } from '../connection/connection.js';
import type { RabbitDriver } from '../connection/driver.js';
import { parseUrls, type BrokerAddress } from '../connection/settings.js';
import type { AddressedMessage } from '../message/message.js';
import type { RabbitEvents } from '../monitoring/events.js';
import type { Instrumentation } from '../monitoring/instrumentation.js';
import type { PublishingBroker } from '../publishing/publishing-broker.js';
import { Publisher } from '../publishing/publisher.js';
import { sharedAbortController } from '../support/abort.js';
import { Changes } from '../support/changes.js';
import { invalidOptions, RabbitError } from '../support/errors.js';
import { Log } from '../support/log.js';
import { endsWithin, realTime, type Clock, type SendClock } from '../support/time.js';
import { valuesAmong, type ManagementAccess } from '../topology/declarable.js';
import { describe, Topology } from '../topology/topology.js';
import { managementAccess } from './management-access.js';
import type { BrokerOptions } from './options/module-options.js';

/** What all the brokers of one app share. */
export interface AppServices {
  driver: RabbitDriver;
  events: RabbitEvents;
}

/** One `RabbitModule`'s link to its cluster: two connections, the topology on them, and the publishers. */
export class Broker implements PublishingBroker {
  readonly changes = new Changes();
  readonly topology = new Topology();
  readonly log = new Log();
  readonly events: RabbitEvents;
  readonly clock: Clock;
  readonly management?: ManagementAccess;
  /** Apart, because an alarm blocks a connection that publishes, acks and all. */
  readonly publishing: Connection;
  readonly consuming: Connection;
  readonly declarer: Declarer;
  readonly renewal = new QueueRenewal(this);
  readonly failingHelpers = new FailingQueues();
  /** For the template's sends and requests. */
  readonly publisher: Publisher;
  /** For retries, parking and replies, which users' own sends must not disturb. */
  readonly listenerPublisher: Publisher;
  instrumentation?: Instrumentation;
  canPublish = false;
  /** Whether this process moves delayed messages and relays the outbox. A script with `autoStartup: false` does not. */
  worksInBackground: boolean;
  private readonly recovery: TopologyRecovery;
  private readonly publishers: Publisher[];
  private readonly tasks = new Set<Promise<unknown>>();
  private readonly closer = sharedAbortController();
  readonly closing: AbortSignal = this.closer.signal;

  constructor(
    readonly options: BrokerOptions,
    { driver, events }: AppServices,
    readonly sendClock: SendClock = realTime,
  ) {
    const { name, credentials, tls, heartbeatSeconds, management } = options;
    const addresses = parseUrls(options.urls);
    if ((tls || credentials === 'external') && addresses.some(({ protocol }) => protocol !== 'amqps')) {
      throw invalidOptions(
        'TLS options are set, but a URL starts with amqp://, which is not encrypted. Use amqps://.',
      );
    }
    const connect = (role: ConnectionStatus['role']): Connection =>
      new Connection(
        driver,
        { name, role, addresses, credentials, tls, heartbeatSeconds },
        (status, before) => this.connectionChanged(status, before),
      );
    this.topology.add(valuesAmong(...options.publishes.map((it) => it.exchange)), 'the option "publishes"');
    this.events = events;
    this.worksInBackground = options.listenerDefaults.autoStartup !== false;
    this.clock = driver.clock;
    const access = management
      ? managementAccess(management, addresses[0] as BrokerAddress, options)
      : undefined;
    this.management = driver.declareManaged ? undefined : access;
    this.publishing = connect('publishing');
    this.consuming = connect('consuming');
    this.declarer = new Declarer(this.consuming, this.topology, async (it) => {
      if (driver.declareManaged) return driver.declareManaged(it);
      if (access) return it.apply(access);
      throw invalidOptions(
        `${describe(it)} needs the management API. Set the "management" option to its URL.`,
      );
    });
    const declarables = (): ReturnType<Topology['all']> => (options.declare ? this.topology.all() : []);
    this.recovery = new TopologyRecovery(this.consuming, this.declarer, declarables, this.changes, this.log);
    this.changes.watch(() => this.reviewPublishing());
    this.publisher = new Publisher(this);
    this.listenerPublisher = new Publisher(this);
    this.publishers = [this.publisher, this.listenerPublisher];
  }

  get canConsume(): boolean {
    return this.recovery.ready;
  }

  /** Why some of the topology does not stand. */
  get topologyFailure(): RabbitError | undefined {
    return this.recovery.problem;
  }

  get unconfirmedBytes(): number {
    return this.publishers.reduce((sum, it) => sum + it.unconfirmedBytes, 0);
  }

  canSend(message: AddressedMessage): boolean {
    const { untried } = this.recovery;
    return this.canPublish && !(untried.size > 0 && routeNeedsAny(this.topology, message, untried));
  }

  /** Connects and declares. Unless the startup is in the background, it waits for that, and may fail. */
  async start(instrumentation: Instrumentation | undefined): Promise<void> {
    this.instrumentation = instrumentation;
    for (const connection of [this.consuming, this.publishing])
      connection.open(instrumentation?.channel?.bind(instrumentation));
    const fault = (): RabbitError | undefined =>
      [this.consuming, this.publishing].find(({ failure }) => failure?.permanent)?.failure?.error ??
      (isLasting(this.recovery.failure) ? this.recovery.failure : undefined);
    const settled = (): boolean => (this.recovery.ready && this.publishing.up) || !!fault();
    if (this.options.startup === 'background') {
      void this.changes.until(settled, this.closing).then(() => {
        if (this.recovery.failure) this.log.write('error', `${this.recovery.failure.message} Trying again.`);
      });
      return;
    }
    await this.waitFor(settled, this.options.startupTimeout);
    const error = fault();
    if (error) throw error;
  }

  /** An app that consumes, or sends something that needs the background work, cannot count on another to do it. */
  startBackgroundWork(): void {
    if (this.worksInBackground) return;
    this.worksInBackground = true;
    this.changes.notify();
  }

  async whenReady(): Promise<void> {
    if (!this.canConsume) await this.waitFor(() => this.canConsume, this.options.template.timeout);
  }

  whyUnavailable(): string | undefined {
    const { state, reason } = (this.consuming.up ? this.publishing : this.consuming).status;
    if (state === 'closed') return 'the application has been closed';
    if (state === 'blocked') return `the broker is blocking publishers (${reason})`;
    if (state === 'connecting') return reason ?? 'not connected yet, which happens in app.init()';
    if (this.recovery.ready)
      return this.recovery.untried.size > 0 ? this.recovery.problem?.message : undefined;
    return this.recovery.failure?.message ?? 'the topology is being declared';
  }

  /** Keeps the connections open for `task`, which must end soon and must not reject. */
  async finishBeforeClose(task: Promise<unknown>): Promise<void> {
    this.tasks.add(task);
    await task;
    this.tasks.delete(task);
  }

  /** Gives unconfirmed sends `timeout` to be confirmed, and then closes whatever the broker does. */
  async close(timeout: number): Promise<void> {
    const tasks = Promise.all(this.tasks);
    const confirmed = tasks.then(() => Promise.all(this.publishers.map((publisher) => publisher.whenIdle())));
    await Promise.all([endsWithin(timeout, confirmed), tasks]);
    this.closer.abort();
    for (const publisher of this.publishers) publisher.close();
    await Promise.all([this.publishing.close(), this.consuming.close()]);
  }

  private async waitFor(condition: () => boolean, timeout: number): Promise<void> {
    const giveUp = new AbortController();
    await endsWithin(
      timeout,
      this.changes.until(() => condition() || this.closing.aborted, giveUp.signal),
    );
    giveUp.abort();
    if (this.closing.aborted) throw new RabbitError('CLOSED', 'The application has been closed.');
    if (condition()) return;
    throw new RabbitError(
      'CONNECTION_FAILED',
      `RabbitMQ was not ready within ${timeout} ms: ${this.whyUnavailable()}`,
      {
        cause: this.consuming.failure?.error ?? this.recovery.failure,
      },
    );
  }

  private reviewPublishing(): void {
    this.canPublish = this.recovery.ready && this.publishing.status.state === 'connected';
  }

  private connectionChanged(status: ConnectionStatus, before: ConnectionStatus): void {
    const { state, reason, role, node, connection } = status;
    const subject = `The ${role} connection${connection ? ` of "${connection}"` : ''}`;
    if (state === 'connected') {
      this.log.write(
        'log',
        before.state === 'blocked' ? `${subject} is no longer blocked.` : `${subject} is open to ${node}.`,
      );
    } else if (state === 'blocked') this.log.write('warn', `${subject} is blocked by the broker: ${reason}.`);
    else if (state === 'connecting' && before.state !== state) {
      this.log.write('warn', `${subject} was lost: ${reason}`);
    } else if (state === 'connecting' && this[role].failedPasses === 1) {
      this.log.write('warn', `${subject} is waiting for the broker. ${reason}`);
    }
    this.changes.notify();
    if (state !== before.state || reason !== before.reason) this.events.emit('connection', status);
  }
}
