import { inspect } from 'node:util';
import { describe, expect, it } from '@jest/globals';
import { Injectable, Module } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import {
  AnonymousQueue,
  Binding,
  BindingBuilder,
  CustomExchange,
  Declare,
  DirectExchange,
  ExchangeBuilder,
  Queue,
  QueueBuilder,
  RabbitListener,
  RabbitModule,
  RejectAndDontRequeueRecoverer,
  RetryInterceptorBuilder,
  TopicExchange,
  type ListenerOptions,
} from 'nestjs-warren';
import { PostgresIdempotencyStore } from 'nestjs-warren/postgres';
import { RedisIdempotencyStore } from 'nestjs-warren/redis';
import { freePort } from '#servers';
import { useHarness } from './support/harness.js';

const h = useHarness();
const q = QueueBuilder.durable('q');

function listeners(...all: object[]) {
  class Listener {
    handle() {}
  }
  for (const options of all) RabbitListener(options as ListenerOptions)(Listener.prototype, 'handle', {});
  return Listener;
}

it.each([
  [q.quorum().exclusive().build(), 'cannot be exclusive'],
  [q.quorum().autoDelete().build(), 'cannot be auto-delete'],
  [q.quorum().maxPriority(5).build(), 'cannot be given a maxPriority'],
  [q.quorum().overflow('reject-publish-dlx').build(), 'reject-publish-dlx'],
  [q.classic().deliveryLimit(3).build(), 'only quorum queues have x-delivery-limit'],
  [q.deliveryLimit(-1).build(), 'a whole number from 0'],
  [q.ttl(1.5).build(), 'x-message-ttl 1.5'],
  [q.deadLetterRoutingKey('k').build(), 'Add .deadLetterExchange()'],
  [q.withArgument('x-queue-mode', 'lazy').build(), 'RabbitMQ 4.3 refuses'],
  [q.withArgument('x-queue-type', 'stream').build(), 'a quorum or a classic queue'],
  [q.withArgument('x-odd', NaN).build(), 'AMQP cannot carry'],
  [QueueBuilder.nonDurable('q').build(), 'Make it .exclusive(), or durable with .expires()'],
  [new Queue('amq.q'), 'the broker reserves'],
  [new Queue('é'.repeat(128)), 'more than 255 bytes'],
  [new Queue('a\nb'), 'line break'],
  [new Queue(undefined as never), 'Is a setting unset?'],
  [new DirectExchange(''), 'default exchange'],
  [new CustomExchange('later', 'x-delayed-message'), 'Use the "delay" option'],
  [new Binding({ queue: 'q', exchange: '' }), 'default exchange'],
  [new Binding({ queue: 'q', exchange: 'h', arguments: { 'x-match': 'all', 'x-a': 1 } }), 'all-with-x'],
])('refuses unsound declaration %#, with the remedy', async (declarable, remedy) => {
  await expect(h.boot([declarable])).rejects.toMatchObject({
    code: 'INVALID_OPTIONS',
    message: expect.stringContaining(remedy),
  });
});

it('refuses positional booleans and misspelt options of a value', () => {
  expect(() => new Queue('q', true as never)).toThrow('takes an options object');
  expect(() => new Queue('q', { messageTtl: 1 } as never)).toThrow('has no option "messageTtl"');
});

it('names both places of two different definitions', async () => {
  @Injectable()
  class Topology {
    @Declare()
    work() {
      return q.ttl(5).build();
    }
  }

  await expect(h.boot([Topology, listeners({ queues: new Queue('q') })])).rejects.toThrow(
    'Queue "q" is defined in one way by Topology.work() and in another by the listener Listener.handle.',
  );
});

it('notices a builder that was not built', async () => {
  @Injectable()
  class Topology {
    @Declare()
    work() {
      return q;
    }
  }

  await expect(h.boot([Topology])).rejects.toThrow('Is .build() or .with(key) missing?');
});

const queues = new Queue('q');
const single = q.singleActiveConsumer().build();
const stateful = RetryInterceptorBuilder.stateful();
const topic = new TopicExchange('t');
it.each([
  [[{}], 'has no queue to listen to'],
  [[{ queues, concurency: 2 }], 'Unrecognized key: "concurency"'],
  [[{ queues, prefetch: 0 }], 'prefetch: Too small'],
  [[{ queues, retry: stateful }], 'is .build() missing?'],
  [[{ queues, retry: stateful.maxAttempts(0).build() }], 'retry.maxAttempts'],
  [[{ queues, retry: stateful.maxAttempts(99).backOffOptions(1000, 1.01, 60_000).build() }], 'more than 32'],
  [[{ queues, retry: stateful.recoverer(new RejectAndDontRequeueRecoverer()).build() }], 'would be lost'],
  [
    [
      {
        queues,
        retry: stateful
          .recoverer(
            class Unknown {
              recover() {}
            },
          )
          .build(),
      },
    ],
    'must be a singleton provider',
  ],
  [[{ queues, containerFactory: 'none' }], 'not in containerFactories'],
  [[{ queues, connection: 'none' }], 'no RabbitModule has that name'],
  [[{ queues, ordered: true }], 'Add .singleActiveConsumer()'],
  [[{ queues: single, retry: stateful.build() }], 'a stateful retry lets later messages pass'],
  [[{ queues: single, ordered: true, concurrency: 5 }], 'Remove concurrency'],
  [[{ queues, exclusive: true }], 'a quorum queue ignores'],
  [[{ queues, idempotent: true }], 'needs an idempotencyStore'],
  [[{ queues, batch: { size: 10 }, prefetch: 5 }], 'no batch could fill'],
  [[{ queues, batch: { size: 10 }, ackMode: 'manual' }], "cannot use batch with ackMode 'manual'"],
  [[{ queues: new AnonymousQueue() }], 'needs an explicit id'],
  [[{ queues: new Queue('q'.repeat(250)) }], 'no room for the names of its helper queues'],
  [[{ bindings: { queue: queues, exchange: topic } }], 'needs a key'],
  [[{ queues }, { queues }], 'Two listeners have the id "Listener.handle:q"'],
  [
    ['a', 'b'].map((key) => ({ id: key, bindings: { queue: queues, exchange: topic, key } })),
    '@RabbitHandler({ key })',
  ],
])('refuses unsound listener %#, with the remedy', async (options, remedy) => {
  await expect(h.boot([listeners(...options)])).rejects.toMatchObject({
    code: 'INVALID_OPTIONS',
    message: expect.stringContaining(remedy),
  });
});

it('refuses a listener on a queue that nobody has declared, and declares nothing for it', async () => {
  await expect(h.boot([listeners({ queues: 'typo' })])).rejects.toThrow(
    /no queue 'typo'.*check its spelling/,
  );

  await expect(h.depth('typo.dlq')).rejects.toThrow('404');
});

describe('the options of the module', () => {
  it.each([
    [{ urls: undefined }, 'is RABBITMQ_URL set?'],
    [{ urls: ' ' }, 'Is RABBITMQ_URL set?'],
    [{ uri: 'x' }, 'Unrecognized key: "uri"'],
    [{ template: { timeout: -1 } }, 'template.timeout'],
    [{ heartbeatSeconds: 0 }, 'heartbeatSeconds'],
    [{ tls: {} }, 'Use amqps://'],
    [{ listenerDefaults: { queues: 'q' } }, 'listenerDefaults: Unrecognized key: "queues"'],
    [{ listenerOverrides: { typo: {} } }, 'no listener has that id'],
  ])('refuse %j', async (options, text) => {
    await expect(h.boot([], options as never)).rejects.toMatchObject({
      code: 'INVALID_OPTIONS',
      message: expect.stringContaining(text),
    });
  });

  it.each([
    ['amqp://user:s3cret@localhost:port', 'cannot be parsed'],
    ['amqp://user:s3cret/x@localhost', 'percent-encode'],
    ['amqp://user:123/s3cret@localhost', 'percent-encode'],
    ['amqp://user:p@s3cret/word@localhost', 'percent-encode'],
    ['amqp://user:123#s3cret@localhost', 'percent-encode'],
    ['user:s3cret@localhost', 'does not start with amqp://'],
    ['http://user:s3cret@localhost', 'does not start with amqp://'],
    ['amqp://user:s3cret@localhost/a, amqp://user:s3cret@localhost/b', 'different vhosts'],
  ])('name the cause for the URL %s, and hide the password', async (urls, cause) => {
    const error = await h.boot([], { urls }).catch((it) => it);

    expect(error).toMatchObject({ code: 'INVALID_OPTIONS', message: expect.stringContaining(cause) });
    expect(inspect([error, h.logs.items], { depth: 9, showHidden: true })).not.toContain('s3cret');
  });

  it('take a list of URLs with spaces, capitals and a trailing comma', async () => {
    const { health } = await h.boot([], { urls: ` ${h.url} ,\n${h.url.replace('amqp', 'AMQP')}, ` });

    expect((await health.report()).status).toBe('up');
  });
});

describe('what would otherwise silently not work', () => {
  const unset = undefined as never;

  it.each([
    () => q.deadLetterExchange(unset),
    () => q.maxLength(unset),
    () => new Queue('q', { deadLetterExchange: unset }),
    () => ExchangeBuilder.topicExchange('t').alternate(unset),
    () => BindingBuilder.bind(queues).to(topic).with(unset),
  ])('an unset setting in value %#', (make) => {
    expect(make).toThrow('Is a setting unset?');
  });

  it('a number from the environment is taken as a number', () => {
    expect(q.ttl('5000' as never).build()).toEqual(q.ttl(5000).build());
  });

  it.each([[q], [[queues, BindingBuilder.bind(queues).to(topic)]]])(
    'unfinished provider value %#',
    async (useValue) => {
      await expect(h.boot([{ provide: 'topology', useValue }])).rejects.toThrow(
        'Is .build() or .with(key) missing?',
      );
    },
  );

  it('a listener that is static or a property', () => {
    class Listener {}
    expect(() => RabbitListener({ queues })(Listener, 'handle', {})).toThrow('Make it a method');
    expect(() => RabbitListener({ queues })(Listener.prototype, 'handle', unset)).toThrow('Make it a method');
  });

  it('a payload class from "import type", which tsc reflects as Function', async () => {
    const Listener = listeners({ queues });
    Reflect.defineMetadata('design:paramtypes', [Function], Listener.prototype, 'handle');

    await expect(h.boot([Listener])).rejects.toThrow('Use a plain import');
  });

  it('RabbitModule without forRoot', async () => {
    await expect(h.bootModule({ imports: [RabbitModule] })).rejects.toThrow('RabbitModule.forRoot');
  });

  it('a listener in a lazily loaded module shows in health', async () => {
    @Module({ providers: [listeners({ queues })] })
    class Lazy {}
    const { app, health } = await h.boot();
    expect((await health.report()).status).toBe('up');

    await app.get(LazyModuleLoader).load(() => Lazy);

    expect((await health.report()).problems).toEqual([expect.stringContaining('Listener do not run')]);
  });

  it.each([
    (port: number) => new PostgresIdempotencyStore({ connectionString: `postgres://127.0.0.1:${port}/db` }),
    (port: number) => new RedisIdempotencyStore({ url: `redis://127.0.0.1:${port}`, timeout: 200 }),
  ])('idempotency store %# at a wrong address shows in health before any message', async (storeAt) => {
    const { health } = await h.boot([], { idempotencyStore: storeAt(await freePort()) });

    expect((await health.report()).problems).toEqual([
      expect.stringContaining('The idempotency store is not ready'),
    ]);
  });
});
