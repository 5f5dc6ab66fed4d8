import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import {
  BindingBuilder,
  FanoutExchange,
  Queue,
  RabbitListener,
  RejectAndDontRequeueError,
  RetryInterceptorBuilder,
  TopicExchange,
  type MessageContext,
} from 'nestjs-warren';
import { until } from '#servers';
import { quickRetry, useHarness } from './support/harness.js';
import { Inbox } from './support/inbox.js';

const h = useHarness();

it('by default calls a failing handler three times, 1 s and 2 s apart, then parks the message in three short lines', async () => {
  const calls = new Inbox();
  @Injectable()
  class Listener {
    @RabbitListener({
      bindings: { queue: new Queue('work'), exchange: new TopicExchange('orders'), key: '#' },
    })
    handle(_: unknown, { attempt, exchange, routingKey }: MessageContext) {
      calls.push({ at: performance.now(), attempt, exchange, routingKey });
      throw new Error('gateway down');
    }
  }
  const { app, template } = await h.boot([Listener]);

  await template.convertAndSend('orders', 'payment.created', { card: 'secret' }, { messageId: 'm1' });
  const parked = await h.take('work.dlq');
  await app.close();

  expect(calls.items).toMatchObject(
    [1, 2, 3].map((attempt) => ({ attempt, exchange: 'orders', routingKey: 'payment.created' })),
  );
  expect(calls.items[1].at - calls.items[0].at).toBeGreaterThan(990);
  expect(calls.items[2].at - calls.items[1].at).toBeGreaterThan(1990);
  expect(parked.content.toString()).toBe('{"card":"secret"}');
  expect(parked.properties).toMatchObject({ messageId: 'm1', deliveryMode: 2 });
  expect(parked.properties.headers).toMatchObject({
    'x-exception-message': 'gateway down',
    'x-original-exchange': 'orders',
    'x-original-routingKey': 'payment.created',
    'retry-count': 3,
    'x-warren-queue': 'work',
  });
  expect(parked.properties.headers).not.toHaveProperty('x-death');
  expect(h.logs.items.filter((line) => !line.startsWith('log'))).toEqual([
    'warn: Listener.handle:work failed attempt 1 at message m1, retrying in 1000 ms: gateway down',
    'warn: Listener.handle:work failed attempt 2 at message m1, retrying in 2000 ms: gateway down',
    'error: Listener.handle:work failed attempt 3 at message m1, parked in queue "work.dlq": gateway down',
  ]);
  expect(await h.depth('work')).toBe(0);
});

it('retries in one queue of a fanout, and the other two see the message once', async () => {
  const calls = new Inbox();
  const exchange = new FanoutExchange('notifications');
  const { app, template, registry } = await h.boot();
  for (const id of ['sms', 'email', 'push']) {
    const options = { id, bindings: { queue: new Queue(id), exchange }, retry: quickRetry().build() };
    await registry.register(options, (_, { attempt }: MessageContext) => {
      calls.push(`${id} ${attempt}`);
      if (id === 'sms' && attempt < 3) throw new Error('no signal');
    });
  }

  await template.convertAndSend('notifications', '', {});
  await calls.take(5);
  await app.close();

  expect(calls.items.toSorted((a, b) => a.localeCompare(b))).toEqual([
    'email 1',
    'push 1',
    'sms 1',
    'sms 2',
    'sms 3',
  ]);
  expect([await h.depth('email'), await h.depth('push'), await h.depth('sms.dlq')]).toEqual([0, 0, 0]);
});

it.each([
  ['stateless', ['a', 'a', 'b']],
  ['stateful', ['a', 'b', 'a']],
] as const)('with one slot, a %s retry runs as %j', async (mode, expected) => {
  const calls = new Inbox();
  const { template, registry } = await h.boot([new Queue('work')]);
  await template.convertAndSendAll('', 'work', ['a', 'b']);

  const retry = RetryInterceptorBuilder[mode]().backOffOptions(200, 1, 200).build();
  await registry.register(
    { id: 'work', queues: 'work', concurrency: 1, retry },
    (it, { attempt }: MessageContext) => {
      calls.push(it);
      if (it === 'a' && attempt === 1) throw new Error('once');
    },
  );

  expect(await calls.take(3)).toEqual(expected);
});

it('keeps a stateful retry, and its count, through a restart', async () => {
  const attempts = new Inbox();
  @Injectable()
  class Listener {
    @RabbitListener({ queues: new Queue('work') })
    handle(_: unknown, { attempt }: MessageContext) {
      attempts.push(attempt);
      if (attempt === 1) throw new Error('once');
    }
  }
  const first = await h.boot([Listener]);
  await first.template.convertAndSend('', 'work', {});
  await attempts.take(1);
  await first.app.close();

  await h.boot([Listener]);

  expect(await attempts.take(2)).toEqual([1, 2]);
});

it('grows the wait up to its cap, with one queue for each wait', async () => {
  const delays = new Inbox();
  const { template, registry, events, admin } = await h.boot();
  events.on('retry', ({ delay }) => delays.push(delay));
  const retry = RetryInterceptorBuilder.stateful().maxAttempts(6).backOffOptions(10, 1.55, 30).build();
  await registry.register({ id: 'work', queues: new Queue('work'), retry }, () =>
    Promise.reject(new Error('no')),
  );

  await template.convertAndSend('', 'work', {});
  await h.take('work.dlq');

  expect(delays.items).toEqual([10, 16, 24, 30, 30]);
  for (const wait of [10, 16, 24, 30]) expect(await admin.getQueueInfo(`work.retry.${wait}`)).toBeDefined();
});

describe.each(['stateless', 'stateful'] as const)('a %s retry', (mode) => {
  class Passing extends Error {}

  it.each([
    ['an error of a listed class', () => new Passing(), 3],
    ['an error that a predicate accepts', () => Object.assign(new Error(), { status: 503 }), 3],
    ['any other error', () => new TypeError(), 1],
    ['a thrown null', () => null, 1],
    ['a RejectAndDontRequeueError', () => Object.assign(new RejectAndDontRequeueError(), { status: 503 }), 1],
  ])('with retryOn makes the right number of calls for %s', async (_, error, expected) => {
    let calls = 0;
    const { template, registry } = await h.boot();
    const retry = quickRetry(mode)
      .retryOn(Passing, (it: any) => it.status === 503)
      .build();
    await registry.register({ id: 'work', queues: new Queue('work'), retry }, () => {
      calls++;
      throw error();
    });

    await template.convertAndSend('', 'work', {});
    await h.take('work.dlq');

    expect(calls).toBe(expected);
  });

  it('gives each attempt the payload as it was sent', async () => {
    const seen = new Inbox();
    const { template, registry } = await h.boot();
    await registry.register(
      { id: 'work', queues: new Queue('work'), retry: quickRetry(mode).build() },
      (it: any) => {
        seen.push(it.amount++);
        throw new Error('no');
      },
    );

    await template.convertAndSend('', 'work', { amount: 5 });

    expect(await seen.take(3)).toEqual([5, 5, 5]);
  });
});

it('declares a retry queue again when somebody has deleted it', async () => {
  const attempts = new Inbox();
  const { template, registry } = await h.boot();
  const options = { id: 'work', queues: new Queue('work'), retry: quickRetry().build() };
  await registry.register(options, (_, { attempt }: MessageContext) => {
    attempts.push(attempt);
    if (attempt === 1) throw new Error('once');
  });
  await template.convertAndSend('', 'work', {});
  await attempts.take(2);

  await (await h.raw()).deleteQueue('work.retry.10');
  await template.convertAndSend('', 'work', {});

  expect(await attempts.take(4)).toEqual([1, 2, 1, 2]);
  expect(await h.depth('work.retry.10')).toBe(0);
});

it('lets the broker dead-letter a retried message by its original key', async () => {
  const dlx = new TopicExchange('dlx');
  const queue = new Queue('work', { ttl: 500, deadLetterExchange: dlx });
  const { template, registry } = await h.boot([
    BindingBuilder.bind(new Queue('expired')).to(dlx).with('payment.*'),
  ]);
  const bindings = { queue, exchange: new TopicExchange('orders'), key: '#' };
  await registry.register({ id: 'work', bindings }, () => {
    void registry.stop('work');
    throw new Error('once');
  });

  await template.convertAndSend('orders', 'payment.created', {});

  const { fields, properties } = await h.take('expired');
  expect(fields.routingKey).toBe('payment.created');
  expect(properties.headers).toMatchObject({ 'retry-count': 1 });
});

it('starts afresh in a dead-letter queue, and shows the original address there', async () => {
  const calls = new Inbox();
  const retry = quickRetry().build();
  const fail = (_: unknown, { queue, attempt, exchange, routingKey }: MessageContext) => {
    calls.push(`${queue} ${attempt} ${exchange} ${routingKey}`);
    throw new Error('no');
  };
  const { template, registry } = await h.boot();
  const bindings = { queue: new Queue('work'), exchange: new TopicExchange('orders'), key: '#' };
  await registry.register({ id: 'work', bindings, retry }, fail);
  await registry.register({ id: 'dead', queues: 'work.dlq', retry }, fail);

  await template.convertAndSend('orders', 'k', {});

  const parked = await h.take('work.dlq.dlq');
  expect(calls.items).toEqual(
    ['work', 'work.dlq'].flatMap((queue) => [1, 2, 3].map((n) => `${queue} ${n} orders k`)),
  );
  expect(parked.properties.headers).toMatchObject({
    'x-warren-queue': 'work.dlq',
    'x-warren-failed-in': 'work',
  });
});

it('does not give a new message the past of the delivery whose headers it forwards', async () => {
  const { template, registry } = await h.boot([new Queue('next')]);
  const options = { id: 'work', queues: new Queue('work'), retry: quickRetry().build() };
  await registry.register(options, (_, { attempt, headers }: MessageContext) => {
    if (attempt === 1) throw new Error('once');
    return template.convertAndSend('', 'next', {}, { headers });
  });

  await template.convertAndSend('', 'work', {}, { headers: { tenant: 't' } });

  const contexts = new Inbox();
  await until(() => template.receive('next', (_, context) => contexts.push(context)));
  expect(contexts.items[0]).toMatchObject({ routingKey: 'next', attempt: 1, headers: { tenant: 't' } });
});
