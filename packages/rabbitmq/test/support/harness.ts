import 'reflect-metadata';
import { afterEach, beforeEach } from '@jest/globals';
import { Module, type INestApplicationContext, type ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { connect, type ConfirmChannel, type GetMessage, type Options } from 'amqplib';
import {
  RabbitAdmin,
  RabbitEvents,
  RabbitHealth,
  RabbitListenerRegistry,
  RabbitModule,
  RabbitTemplate,
  RetryInterceptorBuilder,
  type RabbitModuleOptions,
} from 'nestjs-warren';
import { until } from '#servers';
import { freshVhost } from '../../../../test/setup/vhost.js';
import { Inbox } from './inbox.js';

export const quickRetry = (mode: 'stateless' | 'stateful' = 'stateful', attempts = 3) =>
  RetryInterceptorBuilder[mode]().maxAttempts(attempts).backOffOptions(10, 2, 100);

export type App = Awaited<ReturnType<Harness['boot']>>;

/** A vhost for one test, the apps on it, and a client that does not go through the package. */
export class Harness {
  vhost!: Awaited<ReturnType<typeof freshVhost>>;
  /** Every line that Nest's logger got, as `level: text`. */
  logs = new Inbox<string>();
  private cleanups: (() => unknown)[] = [];
  private channel?: Promise<ConfirmChannel>;

  get url() {
    return this.vhost.url;
  }

  /** Runs after the test, last first. */
  defer(cleanup: () => unknown) {
    this.cleanups.push(cleanup);
  }

  async bootModule(metadata: ModuleMetadata): Promise<INestApplicationContext> {
    class TestModule {}
    Module(metadata)(TestModule);
    const write =
      (level: string) =>
      (text: unknown, ...rest: unknown[]) => {
        if (rest.at(-1) === 'RabbitModule') this.logs.push(`${level}: ${String(text)}`);
      };
    const logger = { log: write('log'), warn: write('warn'), error: write('error') };
    const app = await NestFactory.createApplicationContext(TestModule, { logger, abortOnError: false });
    this.defer(() => app.close());
    return app;
  }

  /** Boots an app. A provider that is not a class or a provider object, such as a `Queue`, becomes a value provider. */
  async boot(
    providers: any[] = [],
    options: Partial<RabbitModuleOptions> = {},
    metadata: ModuleMetadata = {},
  ) {
    const app = await this.bootModule({
      ...metadata,
      imports: [RabbitModule.forRoot({ urls: this.url, ...options }), ...(metadata.imports ?? [])],
      providers: providers.map((it, index) =>
        typeof it === 'function' || 'provide' in it ? it : { provide: `value ${index}`, useValue: it },
      ),
    });
    return {
      app,
      template: app.get(RabbitTemplate),
      admin: app.get(RabbitAdmin),
      registry: app.get(RabbitListenerRegistry),
      health: app.get(RabbitHealth),
      events: app.get(RabbitEvents),
    };
  }

  /** A plain amqplib confirm channel on the test's vhost. A new one is opened if the last has closed. */
  raw(): Promise<ConfirmChannel> {
    return (this.channel ??= (async () => {
      const connection = await connect(this.url, { noDelay: true });
      connection.on('error', () => {});
      this.defer(() => connection.close().catch(() => {}));
      const channel = await connection.createConfirmChannel();
      channel.on('error', () => {}).on('close', () => (this.channel = undefined));
      return channel;
    })());
  }

  /** Publishes bytes as another client would, confirmed. */
  async publish(exchange: string, key: string, body: string | Buffer, options: Options.Publish = {}) {
    const channel = await this.raw();
    channel.publish(exchange, key, Buffer.from(body), options);
    await channel.waitForConfirms();
  }

  /** Waits for the next message of a queue, which need not exist yet, and removes it. */
  take(queue: string): Promise<GetMessage> {
    return until(async () => (await this.raw()).get(queue, { noAck: true }), {
      what: `a message in ${queue}`,
    }) as Promise<GetMessage>;
  }

  /** The messages that wait in a queue. */
  async depth(queue: string) {
    return (await (await this.raw()).checkQueue(queue)).messageCount;
  }

  async reset() {
    for (const cleanup of this.cleanups.splice(0).reverse()) await cleanup();
    this.channel = undefined;
    this.logs = new Inbox();
  }
}

/** Gives each test of the file a fresh vhost, and closes what the test opened. */
export function useHarness(): Harness {
  const harness = new Harness();
  beforeEach(async () => {
    harness.vhost = await freshVhost();
  });
  afterEach(async () => {
    await harness.reset();
    await harness.vhost.remove();
  });
  return harness;
}
