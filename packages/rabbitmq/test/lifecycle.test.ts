import { describe, expect, it } from '@jest/globals';
import { Controller, Global, Inject, Injectable, Module, Post } from '@nestjs/common';
import { ConfigModule, ConfigService } from '@nestjs/config';
import { ModuleRef, NestFactory } from '@nestjs/core';
import {
  Declare,
  InjectRabbitAdmin,
  InjectRabbitTemplate,
  Queue,
  RabbitAdmin,
  RabbitListener,
  RabbitModule,
  RabbitTemplate,
  RepublishMessageRecoverer,
  RetryInterceptorBuilder,
  type MessageContext,
} from 'nestjs-warren';
import { until } from '#servers';
import { freshVhost } from '../../../test/setup/vhost.js';
import { proxyFor } from './support/faults.js';
import { quickRetry, useHarness } from './support/harness.js';
import { gate, Inbox } from './support/inbox.js';
import { codeOf, numbers } from './support/values.js';

const h = useHarness();
const work = new Queue('work');

it.each(['first', 'last'])(
  'with RabbitModule imported %s, 20 handlers find their provider open from start to end',
  async (place) => {
    const started = new Inbox();
    const found: string[] = [];
    const hold = gate();
    @Injectable()
    class Database {
      state = 'new';
      async onApplicationBootstrap() {
        await h.depth('work');
        this.state = 'open';
      }
      onModuleDestroy() {
        this.state = 'closed';
      }
    }
    @Injectable()
    class Listener {
      constructor(private readonly database: Database) {}

      @RabbitListener({ queues: work })
      async handle() {
        started.push(this.database.state);
        await hold.opened;
        found.push(this.database.state);
      }
    }
    @Module({ providers: [Listener] })
    class Feature {}
    await (await h.boot([work])).template.convertAndSendAll('', 'work', numbers(20));
    @Global()
    @Module({ providers: [Database], exports: [Database] })
    class Databases {}
    const imports = [RabbitModule.forRoot({ urls: h.url }), Databases, Feature];
    const app = await h.bootModule({ imports: place === 'first' ? imports : imports.toReversed() });
    expect(await started.take(20)).toEqual(Array(20).fill('open'));

    const closed = app.close();
    // Round trips, in which a shutdown that did not wait would reach the provider.
    await h.publish('', 'nowhere', '');
    await h.depth('work');
    hold.open();
    await closed;

    expect(found).toEqual(Array(20).fill('open'));
    expect(await h.depth('work')).toBe(0);
  },
);

it.each(['wait', 'background'] as const)(
  "with startup '%s', every hook of an earlier global module can send",
  async (startup) => {
    const hooks = [
      'onModuleInit',
      'onApplicationBootstrap',
      'onModuleDestroy',
      'beforeApplicationShutdown',
      'onApplicationShutdown',
    ];
    @Global()
    @Module({})
    class Early {
      constructor(moduleRef: ModuleRef) {
        const send = (hook: string) =>
          moduleRef.get(RabbitTemplate, { strict: false }).convertAndSend('', 'work', hook);
        for (const hook of hooks) Object.assign(this, { [hook]: () => send(hook) });
      }
    }
    const app = await h.bootModule({
      imports: [Early, RabbitModule.forRoot({ urls: h.url, startup })],
      providers: [{ provide: 'queue', useValue: work }],
    });

    await app.close();

    for (const hook of hooks) expect((await h.take('work')).content.toString()).toBe(hook);
    for (const hook of hooks) Object.assign(app.get(Early), { [hook]: () => {} });
  },
);

it('lets an HTTP request that is under way send during the shutdown', async () => {
  const [entered, hold] = [gate(), gate()];
  @Controller()
  class Orders {
    constructor(private readonly template: RabbitTemplate) {}

    @Post()
    async place() {
      entered.open();
      await hold.opened;
      await this.template.convertAndSend('', 'work', 1);
    }

    beforeApplicationShutdown() {
      setImmediate(hold.open);
    }
  }
  @Module({
    imports: [RabbitModule.forRoot({ urls: h.url })],
    controllers: [Orders],
    providers: [{ provide: 'q', useValue: work }],
  })
  class AppModule {}
  const app = await NestFactory.create(AppModule, { logger: false });
  await app.listen(0, '127.0.0.1');
  const response = fetch(await app.getUrl(), { method: 'POST', headers: { connection: 'close' } });
  await entered.opened;

  await app.close();

  expect([(await response).status, await h.depth('work')]).toEqual([201, 1]);
});

it('flushes sends that were not awaited, and refuses later ones', async () => {
  const { app, template } = await h.boot([work]);

  const codes = numbers(3000).map((n) => codeOf(template.convertAndSend('', 'work', n)));
  await app.close();

  expect(new Set(await Promise.all(codes))).toEqual(new Set(['ok']));
  expect(await h.depth('work')).toBe(3000);
  await expect(template.convertAndSend('', 'work', 1)).rejects.toMatchObject({
    code: 'CLOSED',
    outcome: 'not-sent',
  });
  await expect(template.convertSendAndReceive('', 'work', 1)).rejects.toMatchObject({ code: 'CLOSED' });
});

it('hands a retry that waits in the process back at once, and does not count it as exhausted', async () => {
  const retried = new Inbox();
  const hold = gate();
  const { app, template, registry, events } = await h.boot();
  events.on('retry', retried.push);
  const retry = RetryInterceptorBuilder.stateless()
    .maxAttempts(2)
    .backOffOptions(600_000, 1, 600_000)
    .build();
  await registry.register({ id: 'work', queues: work, retry }, (it) =>
    it === 'slow' ? hold.opened : Promise.reject(new Error('no')),
  );
  await template.convertAndSendAll('', 'work', ['slow', 'failing']);
  await retried.first();

  const closed = app.close();
  await until(async () => (await h.depth('work')) === 1);
  hold.open();
  await closed;

  expect([await h.depth('work'), await h.depth('work.dlq')]).toEqual([1, 0]);
});

it('signals a handler that outlasts shutdownTimeout, and hands its message back', async () => {
  const signals = new Inbox<AbortSignal>();
  const { app, template, registry } = await h.boot([], { shutdownTimeout: 50 });
  await registry.register({ id: 'work', queues: work }, (_, { signal }: MessageContext) => {
    signals.push(signal);
    return new Promise(() => {});
  });
  await template.convertAndSend('', 'work', 1);
  const signal = await signals.first();

  await app.close();

  expect(signal.aborted).toBe(true);
  expect((await h.take('work')).fields.redelivered).toBe(true);
});

describe('a broker that is late', () => {
  it('is waited for, saying so', async () => {
    const proxy = await proxyFor(h);
    proxy.refuse();

    const booting = h.boot([work], { urls: proxy.url });
    await h.logs.first((line) => line.includes('is waiting for the broker'));
    proxy.accept();

    await (await booting).template.convertAndSend('', 'work', 1);
    expect(await h.depth('work')).toBe(1);
  });

  it.each(['refuse', 'stall'] as const)(
    'fails the boot at the timeout when connections %s, and leaves no socket',
    async (fault) => {
      const proxy = await proxyFor(h);
      proxy[fault]();

      await expect(h.boot([], { urls: proxy.url, startupTimeout: 300 })).rejects.toMatchObject({
        code: 'CONNECTION_FAILED',
        message: expect.stringContaining('was not ready within 300 ms'),
      });
      proxy.resume();
      await until(() => proxy.connections === 0);
    },
  );

  it("does not hold up startup: 'background', where health says down and why", async () => {
    const inbox = new Inbox();
    const proxy = await proxyFor(h);
    proxy.refuse();
    @Injectable()
    class Listener {
      @RabbitListener({ queues: work })
      handle(payload: unknown) {
        inbox.push(payload);
      }
    }

    const { template, health } = await h.boot([Listener], { urls: proxy.url, startup: 'background' });
    const sent = template.convertAndSend('', 'work', 1);
    await until(async () => (await health.check()).rabbitmq.problems.join().includes('cannot be reached'));
    expect((await health.check()).rabbitmq.status).toBe('down');
    proxy.accept();

    await sent;
    expect(await inbox.take(1)).toEqual([1]);
    expect((await health.report()).problems).toEqual([]);
  });
});

describe('declare: false', () => {
  it('needs no permission but to read and write, retries in the process and parks where it is told', async () => {
    const raw = await h.raw();
    for (const queue of ['work', 'parked']) await raw.assertQueue(queue);
    const { management, name } = h.vhost;
    await management.put(`users/${name}`, { password: 'p', tags: '' });
    h.defer(() => management.delete(`users/${name}`));
    await management.put(`permissions/${name}/${name}`, {
      configure: '^$',
      read: '^work$',
      write: '^amq.default$',
    });
    @Injectable()
    class Listener {
      @RabbitListener({
        queues: work,
        retry: quickRetry().recoverer(new RepublishMessageRecoverer('', 'parked')).build(),
      })
      handle() {
        throw new Error('no');
      }
    }

    const { template } = await h.boot([Listener], {
      declare: false,
      credentials: { username: name, password: 'p' },
    });
    await template.convertAndSend('', 'work', 1);

    expect((await h.take('parked')).properties.headers!['retry-count']).toBe(3);
    await expect(template.convertAndSend('', 'work', 1, { delay: 5 })).rejects.toThrow('declare is false');
  });

  it('makes a listener name its recoverer', async () => {
    const { registry } = await h.boot([], { declare: false });

    await expect(registry.register({ id: 'work', queues: 'work' }, () => {})).rejects.toThrow(
      'must name its recoverer',
    );
  });
});

it('keeps named connections apart, each with its own topology, listeners and template', async () => {
  const other = await freshVhost();
  h.defer(() => other.remove());
  const inbox = new Inbox();
  @Injectable()
  class Service {
    constructor(
      readonly main: RabbitTemplate,
      @InjectRabbitTemplate('audit') readonly audit: RabbitTemplate,
      @Inject(RabbitAdmin) readonly mainAdmin: RabbitAdmin,
      @InjectRabbitAdmin('audit') readonly auditAdmin: RabbitAdmin,
    ) {}

    @Declare({ connection: 'audit' })
    archive() {
      return new Queue('archive');
    }

    @RabbitListener({ id: 'main', queues: work })
    onMain(payload: string) {
      inbox.push(`main ${payload}`);
    }

    @RabbitListener({ id: 'audit', connection: 'audit', queues: new Queue('work', { type: 'classic' }) })
    onAudit(payload: string) {
      inbox.push(`audit ${payload}`);
    }
  }
  const audit = RabbitModule.forRootAsync({
    name: 'audit',
    imports: [ConfigModule.forRoot({ ignoreEnvFile: true, load: [() => ({ AUDIT_URL: other.url })] })],
    inject: [ConfigService],
    useFactory: async (config: ConfigService) => ({ urls: config.get<string>('AUDIT_URL') }),
  });
  const service = (await h.boot([Service], {}, { imports: [audit] })).app.get(Service);

  await service.main.convertAndSend('', 'work', 'a');
  await inbox.take(1);
  await service.audit.convertAndSend('', 'work', 'b');

  expect(await inbox.take(2)).toEqual(['main a', 'audit b']);
  expect(await service.mainAdmin.getQueueInfo('archive')).toBeUndefined();
  expect(await service.auditAdmin.getQueueInfo('archive')).toBeDefined();
});

it('takes its options from a class, and refuses a second module of the same name', async () => {
  class Options {
    createRabbitOptions() {
      return { urls: h.url };
    }
  }

  const app = await h.bootModule({ imports: [RabbitModule.forRootAsync({ useClass: Options })] });

  expect(await app.get(RabbitAdmin).getQueueInfo('none')).toBeUndefined();
  await expect(h.boot([], {}, { imports: [RabbitModule.forRoot({ urls: h.url })] })).rejects.toThrow(
    'imported twice',
  );
});

it('does not report a fault that has passed when a running listener is started again', async () => {
  @Injectable()
  class Listener {
    @RabbitListener({ id: 'work', queues: 'late' })
    handle() {}
  }
  const { registry, admin } = await h.boot([Listener], { startup: 'background' });
  await until(() => registry.get('work')!.reason?.includes("no queue 'late'"));
  await admin.declareQueue(new Queue('late'));
  await until(() => registry.get('work')!.state === 'consuming');

  await registry.start('work');

  expect(registry.get('work')!.state).toBe('consuming');
});

it('waits at shutdown for a handler that has lost its channel', async () => {
  const steps = new Inbox();
  const hold = gate();
  const proxy = await proxyFor(h);
  const { app, template, registry } = await h.boot([], { urls: proxy.url });
  await registry.register({ id: 'work', queues: work }, async (_, { redelivered }: MessageContext) => {
    steps.push('start');
    if (!redelivered) await hold.opened.then(() => steps.push('end'));
  });
  await template.convertAndSend('', 'work', 1);
  await steps.take(1);
  proxy.cut();
  await steps.take(2);

  const closed = app.close().then(() => steps.push('closed'));
  await until(async () => (await (await h.raw()).checkQueue('work')).consumerCount === 0);
  await h.publish('', 'work.dlq', 'a round trip to disk');
  hold.open();
  await closed;

  expect(steps.items).toEqual(['start', 'start', 'end', 'closed']);
});
