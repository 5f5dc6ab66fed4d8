import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import {
  AnonymousQueue,
  BindingBuilder,
  DirectExchange,
  FanoutExchange,
  Queue,
  QueueBuilder,
  RabbitListener,
  RejectAndDontRequeueError,
  RejectAndDontRequeueRecoverer,
  RepublishMessageRecoverer,
  type Message,
  type MessageContext,
  type MessageRecoverer,
  type RecoveryContext,
} from 'nestjs-warren';
import { until } from '#servers';
import { quickRetry, useHarness } from './support/harness.js';
import { Inbox } from './support/inbox.js';

const h = useHarness();
const fail = () => Promise.reject(new Error('no'));
const once = quickRetry('stateless', 1);
const dlx = new DirectExchange('orders.dlx');
const deadLetters = BindingBuilder.bind(new Queue('order.payment.dlq')).to(dlx).with('payment.failed');
const payments = QueueBuilder.durable('order.payment')
  .deadLetterExchange(dlx)
  .deadLetterRoutingKey('payment.failed');

describe('a payment queue with a 30 s TTL, a length limit and a dead-letter exchange', () => {
  const limited = payments.ttl(30_000).maxLength(2);
  const reason = async () => (await h.take('order.payment.dlq')).properties.headers!['x-death']![0]!.reason;

  it('dead-letters a rejected message', async () => {
    const { template, registry } = await h.boot([deadLetters, limited.build()]);
    const retry = quickRetry().recoverer(new RejectAndDontRequeueRecoverer()).build();
    await registry.register({ id: 'pay', queues: 'order.payment', retry }, fail);

    await template.convertAndSend('', 'order.payment', {});

    expect(await reason()).toBe('rejected');
  });

  it('dead-letters a message that has waited 30 s', async () => {
    const { template, registry } = await h.boot([deadLetters, limited.build()]);
    const dead = new Inbox();
    await registry.register({ id: 'dead', queues: 'order.payment.dlq' }, (_, { headers }: MessageContext) =>
      dead.push(headers['x-first-death-reason']),
    );

    const sentAt = Date.now();
    await template.convertAndSend('', 'order.payment', {});

    expect(await dead.first()).toBe('expired');
    expect(Date.now() - sentAt).toBeGreaterThanOrEqual(29_990);
  });

  it('refuses new sends when it is full, and keeps every one that it took', async () => {
    const { template } = await h.boot([deadLetters, limited.build()]);

    const results: string[] = [];
    for (let n = 0; n < 10; n++) {
      results.push(
        await template.convertAndSend('', 'order.payment', n).then(
          () => 'taken',
          (error) => error.code,
        ),
      );
    }

    expect(results.at(-1)).toBe('NACKED');
    expect(await h.depth('order.payment')).toBe(results.filter((it) => it === 'taken').length);
    expect(await h.depth('order.payment.dlq')).toBe(0);
  });

  it('with drop-head dead-letters the oldest message when it is full', async () => {
    const { template } = await h.boot([deadLetters, limited.overflow('drop-head').build()]);

    await template.convertAndSendAll('', 'order.payment', [1, 2, 3]);

    const { content, properties } = await h.take('order.payment.dlq');
    expect([content.toString(), properties.headers!['x-first-death-reason']]).toEqual(['1', 'maxlen']);
  });
});

it('parks through the dead-letter exchange, and then declares no queue of its own', async () => {
  const queue = new Queue('work', { deadLetterExchange: dlx, deadLetterRoutingKey: 'payment.failed' });
  const { template, registry, admin } = await h.boot([deadLetters]);
  await registry.register({ id: 'work', queues: queue, retry: false }, fail);

  await template.convertAndSend('', 'work', {});

  expect((await h.take('order.payment.dlq')).fields).toMatchObject({
    exchange: 'orders.dlx',
    routingKey: 'payment.failed',
  });
  expect(await admin.getQueueInfo('work.dlq')).toBeUndefined();
});

const loop = new FanoutExchange('loop');
it.each([
  ['does not exist', new Queue('work', { deadLetterExchange: 'missing' }), []],
  ['routes nowhere', new Queue('work', { deadLetterExchange: dlx }), [deadLetters]],
  [
    'leads back to the queue',
    new Queue('work', { deadLetterExchange: loop }),
    [BindingBuilder.bind('work').to(loop)],
  ],
  [
    'leads to a full queue',
    new Queue('work', { deadLetterExchange: loop }),
    [BindingBuilder.bind(new Queue('full', { type: 'classic', maxLength: 0 })).to(loop)],
  ],
  ['is the default one, with no key', new Queue('work', { deadLetterExchange: '' }), []],
  [
    'leads back through a waiting queue',
    new Queue('work', { deadLetterExchange: loop }),
    [
      BindingBuilder.bind(
        new Queue('wait', { ttl: 10, deadLetterExchange: '', deadLetterRoutingKey: 'work' }),
      ).to(loop),
    ],
  ],
])('parks in <queue>.dlq when the dead-letter exchange %s', async (_, queue, others) => {
  let calls = 0;
  const { template, registry } = await h.boot([queue, ...others]);
  await registry.register({ id: 'work', queues: 'work', retry: false }, () => (calls++, fail()));

  await template.convertAndSend('', 'work', {});

  expect((await h.take('work.dlq')).properties.headers!['x-exception-message']).toBe('no');
  expect(calls).toBe(1);
});

it('ends a loop through a binding that the app does not know of', async () => {
  let calls = 0;
  const { template, registry } = await h.boot([new Queue('work', { deadLetterExchange: loop })]);
  await (await h.raw()).bindQueue('work', 'loop', '');
  await registry.register(
    { id: 'work', queues: 'work', retry: quickRetry().build() },
    () => (calls++, fail()),
  );

  await template.convertAndSend('', 'work', {});

  await h.take('work.dlq');
  expect(calls).toBe(4);
});

it('keeps a message unacked, with health down, until it can be parked', async () => {
  const { template, registry, health } = await h.boot([
    new Queue('work.dlq', { type: 'classic', maxLength: 1 }),
  ]);
  await registry.register({ id: 'work', queues: new Queue('work'), retry: false }, fail);

  await template.convertAndSend('', 'work.dlq', 'filler');
  await template.convertAndSend('', 'work', 'kept');
  await until(() => registry.get('work')!.state === 'impaired');
  expect(await health.report()).toMatchObject({
    status: 'down',
    problems: [expect.stringContaining('cannot be parked')],
  });

  expect((await h.take('work.dlq')).content.toString()).toBe('filler');
  expect((await h.take('work.dlq')).content.toString()).toBe('kept');
  await until(async () => (await health.report()).status === 'up');
});

describe('a recoverer', () => {
  it('may be a provider, and gets the message, the error and the context', async () => {
    const recovered = new Inbox();
    @Injectable()
    class Audit implements MessageRecoverer {
      recover(message: Message, error: unknown, { attempt }: RecoveryContext) {
        recovered.push([message.body.toString(), error, attempt]);
      }
    }
    @Injectable()
    class Listener {
      @RabbitListener({ queues: new Queue('work'), retry: quickRetry().recoverer(Audit).build() })
      handle() {
        return fail();
      }
    }
    const { app, template } = await h.boot([Listener, Audit]);

    await template.convertAndSend('', 'work', 'body');

    expect(await recovered.first()).toEqual(['body', new Error('no'), 3]);
    await app.close();
    expect([await h.depth('work'), await h.depth('work.dlq')]).toEqual([0, 0]);
  });

  it.each([
    ['that throws is replaced by the default', { recover: fail }, 'work.dlq'],
    [
      'cannot discard a message by throwing a rejection',
      { recover: () => Promise.reject(new RejectAndDontRequeueError()) },
      'work.dlq',
    ],
    [
      'may name an exchange and a key',
      new RepublishMessageRecoverer('orders.dlx', 'payment.failed'),
      'order.payment.dlq',
    ],
  ])('%s', async (_, recoverer, queue) => {
    const { template, registry } = await h.boot([deadLetters]);
    await registry.register(
      { id: 'work', queues: new Queue('work'), retry: once.recoverer(recoverer).build() },
      fail,
    );

    await template.convertAndSend('', 'work', 'body');

    expect((await h.take(queue)).content.toString()).toBe('body');
  });
});

describe('retrying and parking survive', () => {
  async function failThrice(options: object, error: unknown = new Error('no')) {
    const seen: MessageContext[] = [];
    const { registry } = await h.boot([new Queue('copied')]);
    await registry.register(
      { id: 'work', queues: new Queue('work'), retry: quickRetry().build() },
      (_, it: MessageContext) => {
        seen.push(it);
        throw error;
      },
    );
    await h.publish('', 'work', '{}', options);
    const { properties } = await h.take('work.dlq');
    expect(seen.map(({ attempt }) => attempt)).toEqual([1, 2, 3]);
    return { seen, properties, headers: properties.headers! };
  }

  it('an expiration, a user id and CC keys', async () => {
    const userId = new URL(h.url).username;
    const { properties, headers } = await failThrice({ expiration: 50_000, userId, CC: ['copied'] });

    expect(properties).toMatchObject({ expiration: undefined, userId: undefined, messageId: undefined });
    expect(headers).toMatchObject({ 'x-warren-expiration': '50000', 'x-warren-user-id': userId });
    expect(await h.depth('copied')).toBe(1);
  });

  it('headers of every type', async () => {
    const sent = {
      bytes: Buffer.from([0, 255]),
      nested: { list: [1, 'a', null, { deep: true }] },
      at: { '!': 'timestamp', value: 1_700_000_000 },
      price: { '!': 'decimal', value: { places: 2, digits: 1999 } },
    };

    expect((await failThrice({ headers: sent })).headers).toMatchObject(sent);
  });

  it('headers that leave no room for ours, which the handler still sees at each attempt', async () => {
    const { seen, headers } = await failThrice({ headers: { huge: 'x'.repeat(65_400), small: 1 } });

    expect(seen.map((it) => (it.headers.huge as string).length)).toEqual([65_400, 65_400, 65_400]);
    expect(headers).toMatchObject({ small: 1, 'x-warren-dropped': 'huge' });
  });

  it('bookkeeping headers that are nonsense', async () => {
    const headers = {
      'retry-count': 'many',
      'x-warren-queue': 'work',
      'x-original-exchange': 5,
      'x-delivery-count': 99,
    };

    expect((await failThrice({ headers })).headers).toMatchObject({
      'retry-count': 3,
      'x-original-exchange': '',
    });
  });

  it.each([
    ['a megabyte of text', new Error('é'.repeat(2 ** 20)), 'é'.repeat(1024)],
    ['null', null, 'null'],
    ['an object with no prototype', Object.create(null), 'an error that cannot be printed'],
    ['a symbol', Symbol('odd'), 'Symbol(odd)'],
  ])('an error that is %s', async (_, error, text) => {
    expect((await failThrice({}, error)).headers['x-exception-message']).toBe(text);
  });

  it('terminal codes in an error, which stay text in the log', async () => {
    await failThrice({}, new Error('a\n\u001b[2Jb'));

    expect(await h.logs.first((line) => line.startsWith('warn'))).toMatch(/ms: a \\u001b\[2Jb$/);
  });

  it.each([
    ['on several lines', new Error('\nInvalid call:\n\n\nNo such row'), /ms: Invalid call: No such row$/],
    [
      'whose reason is only in its root cause',
      new Error(`Failed query: ${'x'.repeat(900)}`, {
        cause: new Error('no', { cause: new Error('No table') }),
      }),
      /ms: Failed query: x+ \(caused by: No table\)$/,
    ],
    [
      'whose last cause is data, and no error',
      new Error('Failed', { cause: new Error('No table', { cause: Buffer.from('the body') }) }),
      /ms: Failed \(caused by: No table\)$/,
    ],
    ['that repeats its cause', new Error('Failed: down', { cause: new Error('down') }), /ms: Failed: down$/],
  ])('an error %s, which the log gives on one line', async (_, error, line) => {
    await failThrice({}, error);

    expect(await h.logs.first((it) => it.startsWith('warn'))).toMatch(line);
  });
});

it("parks a temporary queue's messages under the listener's id, which is the same at every start", async () => {
  const anonymous = new AnonymousQueue();
  const { template, registry } = await h.boot();
  await registry.register(
    { id: 'cache', queues: [anonymous, new Queue('other')], retry: quickRetry().build() },
    fail,
  );

  await template.convertAndSend('', anonymous.name, 'body');

  expect((await h.take('cache.dlq')).properties.headers!['retry-count']).toBe(3);
});
