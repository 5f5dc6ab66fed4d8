import { Inject, Injectable } from '@nestjs/common';
import { ApplicationConfig, HttpAdapterHost, ModuleRef, ModulesContainer } from '@nestjs/core';
import { RabbitAdmin } from '../admin/rabbit-admin.js';
import type { Broker } from '../broker/broker.js';
import { Brokers } from '../broker/brokers.js';
import { outboxBroker } from '../broker/outbox-broker.js';
import { RABBIT_DRIVER, type RabbitDriver } from '../connection/driver.js';
import { TopologyDiff } from '../inspection/topology-diff.js';
import { Containers } from '../listener/containers.js';
import { loadValidator } from '../message/payload/class-validator.js';
import { combineInstrumentations } from '../monitoring/combine-instrumentations.js';
import { RabbitEvents } from '../monitoring/events.js';
import { RABBIT_INSTRUMENTATION, type Instrumentation } from '../monitoring/instrumentation.js';
import { invalidOptions } from '../support/errors.js';
import { endsWithin } from '../support/time.js';
import { Explorer } from './explorer.js';
import { hasListeners } from './hidden-listeners.js';
import { Component } from './internals.js';

/** For each step of the shutdown after the handlers: the relays, the last sends and the stores. */
const STEP_TIME = 3000;
/** The shutdown's deadline is this long after `shutdownTimeout`, which keeps the default within Kubernetes' 30 s. */
const TIME_AFTER_HANDLERS = 8000;

/** The brokers and listeners of one Nest app, from boot to shutdown. */
@Injectable()
export class RabbitApplication {
  readonly brokers: Brokers;
  readonly containers = new Containers((type) => this.singletons(type)[0]);
  readonly diff = new TopologyDiff(this.containers);
  private discovered?: Promise<void>;
  private exploredModules = Infinity;
  private closed?: Promise<void>;
  private relaysStopped?: Promise<unknown>;
  private stoppingSince?: number;

  constructor(
    @Inject(RABBIT_DRIVER) driver: RabbitDriver,
    @Inject(RabbitEvents) events: RabbitEvents,
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
    @Inject(ModuleRef) private readonly moduleRef: ModuleRef,
    @Inject(ApplicationConfig) private readonly config: ApplicationConfig,
    @Inject(HttpAdapterHost) http: HttpAdapterHost,
  ) {
    this.brokers = new Brokers({ driver, events });
    // An app that consumes on any connection, or serves HTTP, is no script. It may be the only one to do that work.
    const startBackgroundWork = (): void => this.brokers.all().forEach((it) => it.startBackgroundWork());
    events.on('listener', startBackgroundWork);
    http.listen$.subscribe(startBackgroundWork);
  }

  readonly adminOf = (broker: Broker): RabbitAdmin =>
    new RabbitAdmin(broker, () => this.discover().then(() => this.diff.compare(broker)));

  discover(): Promise<void> {
    return (this.discovered ??= loadValidator().then(() => {
      this.exploredModules = this.modules.size;
      return new Explorer(this.brokers, this.config).explore(this.components(), this.containers);
    }));
  }

  /** Nest tells nobody of a lazily loaded module, so its listeners can only be noticed afterwards. */
  undiscoveredListeners(): string[] {
    const late = Component.all(this.modules, this.moduleRef, this.exploredModules);
    return late.filter(hasListeners).map(({ name }) => name);
  }

  connect(): Promise<void> {
    return this.orClose(async () => {
      await this.discover();
      const instrumentation = combineInstrumentations(
        this.singletons(RABBIT_INSTRUMENTATION) as Instrumentation[],
      );
      const brokers = this.brokers.all();
      await Promise.all([
        ...brokers.map((broker) => broker.start(instrumentation)),
        ...brokers.map(async (broker) => broker.options.outbox?.start(outboxBroker(broker))),
      ]);
    });
  }

  startListeners(): Promise<void> {
    return this.orClose(async () => {
      this.assertOverridesAreUsed();
      await this.containers.startAll();
      for (const broker of this.brokers.all()) void this.diff.watch(broker);
    });
  }

  /** Relays stop after the listeners, to publish their last sends, and before the app closes its database. */
  async stopListeners(): Promise<void> {
    this.stoppingSince ??= performance.now();
    await this.containers.stopAll();
    this.relaysStopped ??= this.untilDeadline(
      this.brokers.all().map(async ({ options }) => options.outbox?.stop?.()),
    );
    await this.relaysStopped;
  }

  close(): Promise<void> {
    this.closed ??= this.stopListeners().then(async () => {
      const spent = performance.now() - (this.stoppingSince as number);
      await Promise.all(
        this.brokers.all().map((broker) => {
          // Handlers and sends share the deadline, but the last sends always get a moment.
          const { shutdownTimeout } = broker.options;
          return broker.close(Math.max(shutdownTimeout - spent, Math.min(shutdownTimeout, STEP_TIME)));
        }),
      );
      const stores = new Set(
        this.brokers.all().flatMap(({ options }) => [options.idempotencyStore, options.outbox]),
      );
      await this.untilDeadline(Array.from(stores, async (store) => store?.close?.()));
    });
    return this.closed;
  }

  /** Waits for one step of the shutdown. A step that is not waited for goes on in the background. */
  private untilDeadline(step: Promise<unknown>[]): Promise<unknown> {
    const longest = Math.max(0, ...this.brokers.all().map(({ options }) => options.shutdownTimeout));
    const deadline = (this.stoppingSince as number) + longest + TIME_AFTER_HANDLERS;
    return endsWithin(Math.min(STEP_TIME, deadline - performance.now()), Promise.all(step));
  }

  /** Nest runs no shutdown hook after a failed boot, and open sockets would keep the process alive. */
  private async orClose(step: () => Promise<void>): Promise<void> {
    try {
      await step();
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  private components(): Component[] {
    return Component.all(this.modules, this.moduleRef);
  }

  private singletons(token: unknown): unknown[] {
    const found = this.components().filter((it) => it.token === token && !it.scoped);
    return [...new Set(found.map(({ instance }) => instance))].filter(Boolean);
  }

  private assertOverridesAreUsed(): void {
    for (const broker of this.brokers.all()) {
      const unused = Object.keys(broker.options.listenerOverrides).find(
        (id) => !this.containers.find(id).some((container) => container.broker === broker),
      );
      if (unused === undefined) continue;
      const ids = this.containers.all().flatMap((it) => (it.broker === broker ? [it.plan.id] : []));
      throw invalidOptions(
        `listenerOverrides has "${unused}", but no listener has that id. There are: ${ids.join(', ') || 'none'}.`,
      );
    }
  }
}
