import { expect, it } from '@jest/globals';
import { Controller, Injectable } from '@nestjs/common';
import { defer, of } from 'rxjs';
import {
  FanoutExchange,
  Queue,
  RabbitContext,
  RabbitHeader,
  RabbitListener,
  RabbitPayload,
  TopicExchange,
  type MessageContext,
} from 'nestjs-warren';
import { until } from '#servers';
import { useHarness } from './support/harness.js';
import { gate, Inbox } from './support/inbox.js';
import { numbers } from './support/values.js';

const h = useHarness();

it('hands a listener the payload and the context', async () => {
  const inbox = new Inbox();
  @Injectable()
  class Listener {
    @RabbitListener({
      bindings: { queue: new Queue('work'), exchange: new TopicExchange('orders'), key: ['a.*', 'b.#'] },
    })
    handle(payload: unknown, context: MessageContext) {
      inbox.push({ payload, context });
    }
  }
  const { template, registry } = await h.boot([Listener]);

  await template.convertAndSend('orders', 'a.1', { n: 1 }, { headers: { tenant: 't' }, messageId: 'm1' });
  await template.convertAndSend('orders', 'b.1.2', { n: 2 });

  const [first, second] = await inbox.take(2);
  expect(first).toMatchObject({
    payload: { n: 1 },
    context: {
      exchange: 'orders',
      routingKey: 'a.1',
      queue: 'work',
      headers: { tenant: 't' },
      properties: { messageId: 'm1', deliveryMode: 2, contentType: 'application/json' },
      attempt: 1,
      redelivered: false,
    },
  });
  expect(first.context.signal.aborted).toBe(false);
  expect(second.payload).toEqual({ n: 2 });
  expect(registry.list()).toEqual([{ id: 'Listener.handle:work', queue: 'work', state: 'consuming' }]);
});

it('fills decorated parameters in any order, on a controller too', async () => {
  const inbox = new Inbox();
  @Controller()
  class Listener {
    @RabbitListener({ queues: new Queue('all') })
    all(
      @RabbitHeader('TENANT') tenant: string,
      @RabbitContext() context: MessageContext,
      @RabbitHeader() headers: object,
      @RabbitPayload() payload: unknown,
    ) {
      inbox.push([tenant, context.queue, headers, payload]);
    }

    @RabbitListener({ queues: new Queue('some') })
    some(payload: unknown, @RabbitHeader('constructor') missing: unknown, context: MessageContext) {
      inbox.push([payload, missing, context.queue]);
    }
  }
  const { template } = await h.boot([], {}, { controllers: [Listener] });

  await template.convertAndSend('', 'all', [1], { headers: { tenant: 't' } });
  await inbox.take(1);
  await template.convertAndSend('', 'some', [2]);

  expect(await inbox.take(2)).toEqual([
    ['t', 'all', expect.objectContaining({ tenant: 't' }), [1]],
    [[2], undefined, 'some'],
  ]);
});

it('acks once whatever the handler returns, and subscribes to an observable', async () => {
  const inbox = new Inbox();
  const circular: any = {};
  circular.self = circular;
  const results = [
    undefined,
    null,
    false,
    0,
    'text',
    circular,
    10n,
    Promise.resolve(1),
    new Error('returned'),
  ];
  @Injectable()
  class Listener {
    @RabbitListener({ queues: new Queue('work') })
    handle(index: number) {
      if (index === results.length) return defer(() => of(inbox.push(index)));
      inbox.push(index);
      return results[index];
    }
  }
  const { app, template } = await h.boot([Listener]);

  const indexes = [...results.keys(), results.length];
  await template.convertAndSendAll('', 'work', indexes);
  await inbox.take(indexes.length);
  await app.close();

  expect(inbox.items).toEqual(indexes);
  expect([await h.depth('work'), await h.depth('work.dlq')]).toEqual([0, 0]);
});

it('runs `concurrency` handlers at once and holds `prefetch` deliveries', async () => {
  const started = new Inbox();
  const hold = gate();
  const { template, registry } = await h.boot();
  await registry.register(
    { id: 'work', queues: new Queue('work'), concurrency: 3, prefetch: 5 },
    async (n) => {
      started.push(n);
      await hold.opened;
    },
  );

  await template.convertAndSendAll('', 'work', numbers(20));
  await until(async () => (await h.depth('work')) === 15 && started.items.length >= 3);
  expect(started.items).toEqual([0, 1, 2]);

  hold.open();
  expect(await started.take(20)).toHaveLength(20);
});

it('acks the messages behind a slow one, so that the window keeps moving', async () => {
  const done = new Inbox();
  const hold = gate();
  const { app, template, registry } = await h.boot();
  await registry.register({ id: 'work', queues: new Queue('work'), concurrency: 2 }, async (n) => {
    if (n === 0) await hold.opened;
    done.push(n);
  });

  await template.convertAndSendAll('', 'work', numbers(200));
  expect(await done.take(199)).not.toContain(0);
  hold.open();
  await app.close();

  expect(await h.depth('work')).toBe(0);
});

it('serves the consumer with the higher priority first', async () => {
  const inbox = new Inbox();
  const { template, registry } = await h.boot([new Queue('work')]);
  await registry.register({ id: 'low', queues: 'work', priority: 1 }, () => inbox.push('low'));
  await registry.register({ id: 'high', queues: 'work', priority: 9 }, () => inbox.push('high'));

  await template.convertAndSendAll('', 'work', [1, 2, 3, 4]);

  expect(await inbox.take(4)).toEqual(['high', 'high', 'high', 'high']);
});

it('starts and stops listeners through the registry, by the id of several queues too', async () => {
  const inbox = new Inbox();
  @Injectable()
  class Listener {
    @RabbitListener({ id: 'both', queues: [new Queue('a'), new Queue('b')], autoStartup: false })
    @RabbitListener({ bindings: { queue: new Queue('c'), exchange: new FanoutExchange('all') } })
    handle(_: unknown, { queue }: MessageContext) {
      inbox.push(queue);
    }
  }
  const { template, registry, admin } = await h.boot([Listener]);
  const states = () => registry.list().map(({ id, state }) => `${id} ${state}`);
  expect(states()).toEqual(['both:a stopped', 'both:b stopped', 'Listener.handle:c consuming']);

  await template.convertAndSend('', 'a', 1);
  expect(await h.depth('a')).toBe(1);
  await registry.start('both');
  expect(await inbox.take(1)).toEqual(['a']);

  await registry.stop('both:a');
  expect(states().slice(0, 2)).toEqual(['both:a stopped', 'both:b consuming']);
  await registry.unregister('both');
  await until(async () => (await admin.getQueueInfo('b'))?.consumerCount === 0);
  await expect(registry.start('both')).rejects.toThrow(
    'No listener has the id "both". There are: Listener.handle:c.',
  );
});

it('lays options over each other: defaults, factory, decorator, override', async () => {
  @Injectable()
  class Listener {
    @RabbitListener({ queues: new Queue('default') })
    @RabbitListener({ queues: new Queue('factory'), containerFactory: 'slow' })
    @RabbitListener({ queues: new Queue('decorator'), containerFactory: 'slow', prefetch: 3 })
    @RabbitListener({ id: 'configured', containerFactory: 'slow', prefetch: 3 })
    handle(_: unknown, { signal }: MessageContext) {
      return new Promise((resolve) => signal.addEventListener('abort', resolve));
    }
  }
  const { template } = await h.boot([Listener], {
    shutdownTimeout: 0,
    listenerDefaults: { prefetch: 1 },
    containerFactories: { slow: { prefetch: 2 } },
    // As ConfigService gives it.
    listenerOverrides: { configured: { queues: new Queue('override'), prefetch: '4' as never } },
  });

  const queues = ['default', 'factory', 'decorator', 'override'];
  for (const queue of queues) await template.convertAndSendAll('', queue, [1, 2, 3, 4, 5]);

  const depths = () => Promise.all(queues.map((queue) => h.depth(queue)));
  await until(async () => (await depths()).every((depth, index) => depth <= 4 - index));
  expect(await depths()).toEqual([4, 3, 2, 1]);
});
