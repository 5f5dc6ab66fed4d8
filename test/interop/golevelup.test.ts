import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { IsInt } from 'class-validator';
import {
  JsonMessageConverter,
  MemoryIdempotencyStore,
  Queue,
  QueueBuilder,
  RabbitHandler,
  RabbitListener,
  TopicExchange,
  type ListenerOptions,
  type MessageContext,
} from 'nestjs-warren';
import { until } from '#servers';
import { quickRetry, useHarness } from '../../packages/rabbitmq/test/support/harness.js';
import { Inbox } from '../../packages/rabbitmq/test/support/inbox.js';
import { AmqpConnection, RabbitMQModule, RabbitRPC, RabbitSubscribe } from './support/golevelup.js';
import { listener } from './support/listener.js';

const h = useHarness();

const VALUES = [{ id: 1, note: 'Grüße' }, [1, 2], 0, false];
const shop = new TopicExchange('shop');
const binding = { exchange: 'shop', routingKey: 'order.*', queue: 'orders' };
const QUORUM = { arguments: { 'x-queue-type': 'quorum' } };

class Order {
  @IsInt() id!: number;
}

const peerModule = () => RabbitMQModule.forRoot({ uri: h.url, exchanges: [{ name: 'shop', type: 'topic' }] });

/** An app on golevelup, with its defaults. It keeps static state, so a test can have only one. */
async function bootPeer(...providers: any[]) {
  const app = await h.bootModule({ imports: [peerModule()], providers });
  return { app, amqp: app.get(AmqpConnection) };
}

/** A golevelup provider with one handler. */
function peerHandler(decorator: MethodDecorator, handle: (payload: any) => unknown) {
  @Injectable()
  class Handler {
    @decorator
    handle(payload: unknown) {
      return handle(payload);
    }
  }
  return Handler;
}

const onOrders = (queue: string | Queue = new Queue('orders')): ListenerOptions => ({
  bindings: { queue, exchange: shop, key: 'order.*' },
});

describe('events from golevelup', () => {
  it('arrive as the values that were published', async () => {
    const inbox = new Inbox();
    await h.boot([listener(onOrders(), inbox.push)]);
    const { amqp } = await bootPeer();

    const values = [...VALUES, 'text', '', null];
    for (const value of values) await amqp.publish('shop', 'order.placed', value);

    expect(await inbox.take(values.length)).toEqual(values);
  });

  it('become the class, string or Buffer that a handler asks for, and are parked if invalid', async () => {
    const inbox = new Inbox();
    @Injectable()
    @RabbitListener(onOrders())
    class Listener {
      @RabbitHandler({ key: 'order.placed' })
      placed(order: Order) {
        inbox.push(order);
      }
      @RabbitHandler({ key: 'order.note' })
      note(text: string) {
        inbox.push(text);
      }
      @RabbitHandler({ key: 'order.scan' })
      scan(bytes: Buffer) {
        inbox.push(bytes.toString('hex'));
      }
    }
    await h.boot([Listener]);
    const { amqp } = await bootPeer();

    await amqp.publish('shop', 'order.placed', { id: 'one' });
    await amqp.publish('shop', 'order.placed', { id: 1 });
    await amqp.publish('shop', 'order.note', 'say "hi"');
    await amqp.publish('shop', 'order.scan', Buffer.from([0xff, 0]));

    expect(await inbox.take(3)).toEqual(expect.arrayContaining([expect.any(Order), 'say "hi"', 'ff00']));
    expect((await h.take('orders.dlq')).content.toString()).toBe('{"id":"one"}');
  });

  it('have no message id, so an idempotent listener needs a key', async () => {
    const inbox = new Inbox();
    const keyed = { ...onOrders(new Queue('keyed')), idempotent: { key: (order: Order) => order.id } };
    await h.boot(
      [
        listener({ ...keyed, id: 'keyed', concurrency: 1 }, inbox.push),
        listener({ ...onOrders(), idempotent: true }, inbox.push),
      ],
      { idempotencyStore: new MemoryIdempotencyStore() },
    );
    const { amqp } = await bootPeer();

    for (const id of [1, 1, 2]) await amqp.publish('shop', 'order.placed', { id });

    expect((await h.take('orders.dlq')).properties.headers?.['x-exception-message']).toMatch(/messageId/);
    expect(await inbox.take(2)).toEqual([{ id: 1 }, { id: 2 }]);
  });
});

describe('events to golevelup', () => {
  it('arrive as the values that were sent', async () => {
    const inbox = new Inbox();
    await bootPeer(peerHandler(RabbitSubscribe(binding), inbox.push));
    const { template } = await h.boot([shop]);

    await template.convertAndSendAll('shop', 'order.placed', [...VALUES, null, JSON.stringify('text')]);

    expect(await inbox.take(VALUES.length + 2)).toEqual([...VALUES, null, 'text']);
  });

  it('may be bare text if the subscriber allows that', async () => {
    const inbox = new Inbox();
    await bootPeer(peerHandler(RabbitSubscribe({ ...binding, allowNonJsonMessages: true }), inbox.push));
    const { template } = await h.boot();

    await template.convertAndSend('shop', 'order.placed', 'text');

    expect(await inbox.first()).toBe('text');
  });
});

describe('requests from golevelup', () => {
  async function callerOf(handle: (payload: any) => unknown) {
    await h.boot([listener(onOrders(), handle)]);
    const { amqp } = await bootPeer();
    return (payload: unknown, headers?: object) =>
      amqp.request({ exchange: 'shop', routingKey: 'order.get', payload, headers, timeout: 20_000 });
  }

  it('get what the handler returns, and null for nothing', async () => {
    const call = await callerOf(({ value }) => value);

    const replies = await Promise.all([...VALUES, null, undefined].map((value) => call({ value })));

    expect(replies).toEqual([...VALUES, null, null]);
  });

  it('get a string that the handler returns, though golevelup reads each reply as JSON', async () => {
    const call = await callerOf(({ value }) => value);

    expect(await call({ value: '42' })).toBe('42');
    expect(await call({ value: '' })).toBe('');
    expect(await call({ value: 'pong' })).toBe('pong');
  });

  it.each([[42], [-1.5], [true], ['text'], [[1]]])('get a string in answer to %j', async (payload) => {
    const call = await callerOf(() => '7');

    expect(await call(payload)).toBe('7');
  });

  it('get their X-Request-ID back, without which the reply would be ignored', async () => {
    const call = await callerOf(({ id }) => ({ id }));

    expect(await call({ id: 1 }, { 'X-Request-ID': 'r-1' })).toEqual({ id: 1 });
  });

  it("get a handler's failure as a value", async () => {
    const call = await callerOf(() => Promise.reject(new Error('no such order')));

    expect(await call({}, { 'X-Request-ID': 'r-1' })).toEqual({ status: 'error', message: 'no such order' });
  });
});

describe('requests to golevelup', () => {
  it('get what the handler returns, and null for nothing', async () => {
    await bootPeer(peerHandler(RabbitRPC(binding), ({ value }) => value));
    const { template } = await h.boot();

    const replies = [...VALUES, 'pong', '', null, undefined].map((value) =>
      template.convertSendAndReceive('shop', 'order.get', { value }),
    );

    expect(await Promise.all(replies)).toEqual([...VALUES, 'pong', '', null, null]);
  });

  it("do not take the request's type id, which golevelup copies to its reply, for the reply's", async () => {
    await bootPeer(peerHandler(RabbitRPC(binding), () => ({ total: 12 })));
    const converter = new JsonMessageConverter({ typeIds: { order: Order } });
    const { template } = await h.boot([], { template: { converter } });

    const order = Object.assign(new Order(), { id: 1 });

    expect(await template.convertSendAndReceive('shop', 'order.get', order)).toEqual({ total: 12 });
  });

  it('time out if the handler fails, as golevelup sends no error', async () => {
    const errorHandler = (channel: any, message: any) => channel.nack(message, false, false);
    const handle = ({ id }: Order) => id || Promise.reject(new Error('no such order'));
    await bootPeer(peerHandler(RabbitRPC({ ...binding, errorHandler }), handle));
    const { template } = await h.boot();

    expect(await template.convertSendAndReceive('shop', 'order.get', { id: 1 })).toBe(1);
    await expect(
      template.convertSendAndReceive('shop', 'order.get', { id: 0 }, { timeout: 500 }),
    ).rejects.toMatchObject({ code: 'REPLY_TIMEOUT' });
  });
});

it('runs beside golevelup in one app', async () => {
  const { app, template } = await h.boot(
    [
      peerHandler(RabbitRPC({ exchange: 'shop', routingKey: 'old', queue: 'old' }), () => ({ from: 'old' })),
      listener(onOrders(), () => ({ from: 'new' })),
    ],
    {},
    { imports: [peerModule()] },
  );

  expect(await template.convertSendAndReceive('shop', 'old', {})).toEqual({ from: 'old' });
  const request = { exchange: 'shop', routingKey: 'order.get' };
  expect(await app.get(AmqpConnection).request(request)).toEqual({ from: 'new' });
});

describe('a queue that golevelup declared', () => {
  /** Leaves the queue behind as a stopped service would, with one message in it. */
  async function leaveQueue(queueOptions?: object) {
    const { app, amqp } = await bootPeer(
      peerHandler(RabbitSubscribe({ ...binding, queueOptions }), () => {}),
    );
    await Promise.all(amqp.consumerTags.map((tag) => amqp.cancelConsumer(tag)));
    await amqp.publish('shop', 'order.placed', { id: 1 });
    await app.close();
  }

  it('fails the boot as a quorum queue, with the remedy, and keeps its messages', async () => {
    await leaveQueue();

    await expect(h.boot([listener(onOrders(), () => {})])).rejects.toMatchObject({
      code: 'TOPOLOGY_MISMATCH',
      message: expect.stringContaining('.classic()'),
    });
    expect((await h.take('orders')).content.toString()).toBe('{"id":1}');
  });

  it.each<[string, object | undefined, string | Queue]>([
    ['as a classic queue', undefined, QueueBuilder.durable('orders').classic().build()],
    [
      'with its TTL and dead-letter exchange',
      { messageTtl: 600_000, deadLetterExchange: 'dead' },
      QueueBuilder.durable('orders').classic().ttl(600_000).deadLetterExchange('dead').build(),
    ],
    ['with its length limit', { maxLength: 9 }, new Queue('orders', { type: 'classic', maxLength: 9 })],
    ['as a quorum queue', QUORUM, new Queue('orders')],
    ['by its name', { maxLength: 9 }, 'orders'],
  ])('is kept %s, with retry and parking', async (_how, queueOptions, queue) => {
    await leaveQueue(queueOptions);
    const attempts = new Inbox<number>();
    const failing = (_order: unknown, { attempt }: MessageContext) => {
      attempts.push(attempt);
      throw new Error('down');
    };

    await h.boot([listener({ ...onOrders(queue), retry: quickRetry().build() }, failing)]);

    expect((await h.take('orders.dlq')).content.toString()).toBe('{"id":1}');
    expect(attempts.items).toEqual([1, 2, 3]);
  });

  it('is shared by old and new instances, and an old one can start again', async () => {
    await leaveQueue();
    const [ours, theirs] = [new Inbox(), new Inbox()];
    const { template } = await h.boot([
      listener(onOrders(new Queue('orders', { type: 'classic' })), ours.push),
    ]);
    await ours.first();
    await bootPeer(peerHandler(RabbitSubscribe(binding), theirs.push));

    await template.convertAndSendAll('shop', 'order.placed', [{ id: 2 }, { id: 3 }, { id: 4 }, { id: 5 }]);

    const handled = () => [...ours.items, ...theirs.items].map(({ id }) => id as number);
    await until(() => handled().length === 5);
    expect(handled().sort((a, b) => a - b)).toEqual([1, 2, 3, 4, 5]);
    expect([ours.items.length, theirs.items.length]).toEqual([3, 2]);
  });
});

describe('a queue that we declared first', () => {
  it.each<[string, object | undefined, Queue]>([
    ['with its defaults', undefined, new Queue('orders', { type: 'classic' })],
    [
      'with a length limit',
      { maxLength: 9 },
      new Queue('orders', { type: 'classic', maxLength: 9, noDefaultArguments: true }),
    ],
    ['as a quorum queue', QUORUM, new Queue('orders', { noDefaultArguments: true })],
  ])('is declared and consumed by golevelup %s', async (_how, queueOptions, queue) => {
    const { template } = await h.boot([queue]);
    await template.convertAndSend('', 'orders', { id: 1 });
    const inbox = new Inbox();

    await bootPeer(peerHandler(RabbitSubscribe({ ...binding, queueOptions }), inbox.push));
    await template.convertAndSend('shop', 'order.placed', { id: 2 });

    expect(await inbox.take(2)).toEqual([{ id: 1 }, { id: 2 }]);
  });
});
