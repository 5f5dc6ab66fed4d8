import { describe, expect, it } from '@jest/globals';
import { Controller, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  ClientProxyFactory,
  EventPattern,
  MessagePattern,
  RmqRecordBuilder,
  RpcException,
  Transport,
  type RmqOptions,
} from '@nestjs/microservices';
import { IsInt } from 'class-validator';
import { concat, EMPTY, interval, lastValueFrom, of, take, throwError, toArray } from 'rxjs';
import {
  NestMicroserviceConverter,
  Queue,
  QueueBuilder,
  RabbitHandler,
  RabbitListener,
  TopicExchange,
  type MessageContext,
} from 'nestjs-warren';
import { until } from '#servers';
import { quickRetry, useHarness } from '../../packages/rabbitmq/test/support/harness.js';
import { Inbox } from '../../packages/rabbitmq/test/support/inbox.js';
import { listener } from './support/listener.js';

const h = useHarness();

const converter = new NestMicroserviceConverter();
const orders = QueueBuilder.durable('orders').classic().build();
const QUORUM = { arguments: { 'x-queue-type': 'quorum' } };
// The last three would be taken for an envelope if they were sent bare.
const VALUES = [[1, 2], 'Grüße', 0, false, '', { id: 1 }, { status: 'ok' }, { err: 'only data' }];

class Order {
  @IsInt() id!: number;
}

const transport = (options: RmqOptions['options']): RmqOptions => ({
  transport: Transport.RMQ,
  options: { urls: [h.url], queue: 'orders', ...options },
});

async function startServer(controller: any, options?: RmqOptions['options']) {
  @Module({ controllers: [controller] })
  class Server {}
  const server = await NestFactory.createMicroservice(Server, { ...transport(options), logger: false });
  h.defer(() => server.close());
  await server.listen();
}

function client(options?: RmqOptions['options']) {
  const proxy = ClientProxyFactory.create(transport(options));
  h.defer(() => proxy.close());
  return {
    emit: (pattern: unknown, data: unknown) => lastValueFrom(proxy.emit(pattern, data), { defaultValue: 0 }),
    /** Resolves with every value of the reply. */
    send: (pattern: unknown, data: unknown) => lastValueFrom(proxy.send(pattern, data).pipe(toArray())),
  };
}

describe('a Nest client and our listener', () => {
  async function bootListener() {
    const inbox = new Inbox();
    @Injectable()
    @RabbitListener({ queues: orders, converter })
    class Listener {
      @RabbitHandler({ type: ['placed', '7', '{"cmd":"sum","role":"math"}'] })
      event(data: unknown, { headers }: MessageContext) {
        inbox.push(headers.tenant ?? data);
      }
      @RabbitHandler({ type: 'echo' })
      echo(data: unknown) {
        return data;
      }
      @RabbitHandler({ type: 'check' })
      check(order: Order) {
        return order instanceof Order;
      }
      @RabbitHandler({ type: 'count' })
      count() {
        return of(1, 2, 3);
      }
      @RabbitHandler({ type: 'fail' })
      fail(error: unknown) {
        throw error === 'plain' ? new Error('no such order') : new RpcException(error as object);
      }
    }
    await h.boot([Listener]);
    return inbox;
  }

  it('hands over the data of events, falsy or not', async () => {
    const inbox = await bootListener();
    const { emit } = client();

    for (const value of VALUES) await emit('placed', value);

    expect(await inbox.take(VALUES.length)).toEqual(VALUES);
  });

  it('matches number patterns, and object patterns in any key order', async () => {
    const inbox = await bootListener();
    const { emit } = client();

    await emit(7, 'number');
    await emit({ role: 'math', cmd: 'sum' }, 'object');

    expect(await inbox.take(2)).toEqual(['number', 'object']);
  });

  it("gives a handler a record's headers", async () => {
    const inbox = await bootListener();

    await client().emit('placed', new RmqRecordBuilder({}).setOptions({ headers: { tenant: 't' } }).build());

    expect(await inbox.first()).toBe('t');
  });

  it('parks an event that no handler matches, and a body that is no envelope', async () => {
    await bootListener();

    await client().emit('unknown', 1);
    expect(JSON.parse((await h.take('orders.dlq')).content.toString())).toEqual({
      pattern: 'unknown',
      data: 1,
    });

    await h.publish('', 'orders', '{"id":1}', { type: 'placed' });
    expect((await h.take('orders.dlq')).properties.headers?.['x-exception-message']).toMatch(/no pattern/);
  });

  it('answers each request with one value, and completes', async () => {
    await bootListener();
    const { send } = client();

    expect(await Promise.all(VALUES.map((it) => send('echo', it)))).toEqual(VALUES.map((it) => [it]));
    expect(await send('check', { id: 1 })).toEqual([true]);
    expect(await send('placed', 1)).toEqual([null]);
    expect(await send('count', {})).toEqual([3]);
  });

  it.each([
    ['an error', 'fail', 'plain', /^no such order$/],
    ['an RpcException', 'fail', 'sold out', /^sold out$/],
    ['an RpcException with an object', 'fail', { code: 409, message: 'sold out' }, /^sold out$/],
    ['invalid data', 'check', { id: 'one' }, /id must be an integer/],
    ['an unknown pattern', 'unknown', 1, /No @RabbitHandler.*"unknown"/],
  ])('fails the caller on %s', async (_what, pattern, data, message) => {
    await bootListener();

    await expect(client().send(pattern, data)).rejects.toEqual({
      status: 'error',
      message: expect.stringMatching(message),
    });
  });

  it('takes what a client with wildcards sends to its exchange', async () => {
    const bindings = { queue: new Queue('placed'), exchange: new TopicExchange('orders'), key: 'order.*' };
    await h.boot([listener({ bindings, converter }, (data, { routingKey }) => `${routingKey} ${data}`)]);

    expect(await client({ wildcards: true }).send('order.get', 1)).toEqual(['order.get 1']);
  });
});

describe('our template and a Nest server', () => {
  async function bootBoth(options?: RmqOptions['options']) {
    const inbox = new Inbox();
    @Controller()
    class Orders {
      @EventPattern('order.placed')
      placed(data: unknown) {
        inbox.push(data);
      }
      @MessagePattern('order.echo')
      echo(data: unknown) {
        return data;
      }
      @MessagePattern({ role: 'math', cmd: 'sum' })
      sum([a, b]: [number, number]) {
        return a + b;
      }
      @MessagePattern('stream')
      stream(kind: 'at once' | 'in time' | 'empty' | 'broken') {
        const broken = concat(
          interval(1).pipe(take(2)),
          throwError(() => new RpcException('cut off')),
        );
        return { 'at once': of(2, 1, 0), 'in time': interval(5).pipe(take(3)), empty: EMPTY, broken }[kind];
      }
      @MessagePattern('fail')
      fail(error: unknown) {
        throw error === 'plain' ? new Error('no such order') : new RpcException(error as object);
      }
    }
    await startServer(Orders, options);
    const { template } = await h.boot([], { template: { converter } });
    const call = (type: string, data: unknown) =>
      template.convertSendAndReceive('', 'orders', data, { type });
    return { inbox, template, call };
  }

  it('delivers events, falsy or not', async () => {
    const { inbox, template } = await bootBoth();

    await template.convertAndSendAll('', 'orders', [...VALUES, null], { type: 'order.placed' });

    expect(await inbox.take(VALUES.length + 1)).toEqual([...VALUES, null]);
  });

  it('gets what the handler returns, by a string or an object pattern', async () => {
    const { call } = await bootBoth();

    const values = [...VALUES, null, undefined];
    expect(await Promise.all(values.map((it) => call('order.echo', it)))).toEqual(values);
    expect(await call('{"cmd":"sum","role":"math"}', [2, 3])).toBe(5);
  });

  it('gets the last value of an observable', async () => {
    const { call } = await bootBoth();

    expect(await call('stream', 'at once')).toBe(0);
    expect(await call('stream', 'in time')).toBe(2);
    expect(await call('stream', 'empty')).toBeUndefined();
  });

  it.each([
    ['an error', 'fail', 'plain', /Internal server error/],
    ['an RpcException', 'fail', 'sold out', /sold out/],
    ['an RpcException with a message', 'fail', { code: 409, message: 'sold out' }, /sold out/],
    ['an RpcException with no message', 'fail', { code: 409, reason: 'sold out' }, /409.*sold out/],
    [
      'an RpcException with several messages',
      'fail',
      { message: ['too big', 'too late'] },
      /too big.*too late/,
    ],
    ['an observable that fails after some values', 'stream', 'broken', /cut off/],
    ['an unknown pattern', 'unknown', 1, /no matching message handler/],
  ])('rejects with REMOTE_ERROR on %s', async (_what, pattern, data, message) => {
    const { call } = await bootBoth();

    await expect(call(pattern, data)).rejects.toMatchObject({
      code: 'REMOTE_ERROR',
      message: expect.stringMatching(message),
    });
  });

  it("gives an RpcException's object as the error's cause", async () => {
    const { call } = await bootBoth();

    await expect(call('fail', { code: 409 })).rejects.toHaveProperty('cause', { code: 409 });
  });

  it('reaches a server with wildcards by routing key, with the converter given for one send', async () => {
    const { inbox } = await bootBoth({ wildcards: true });
    const { template } = await h.boot();

    await template.convertAndSend('orders', 'order.placed', 1, { converter });
    const reply = { type: Order };
    const order = await template.convertSendAndReceive(
      'orders',
      'order.echo',
      { id: 2 },
      { converter, reply },
    );

    expect(await inbox.first()).toBe(1);
    expect(order).toBeInstanceOf(Order);
    expect(order).toEqual({ id: 2 });
  });
});

describe('a queue that the Nest transport declared', () => {
  it('fails the boot as a quorum queue, with the remedy, and keeps its messages', async () => {
    await client().emit('placed', 1);

    await expect(h.boot([listener({ queues: new Queue('orders') }, () => {})])).rejects.toMatchObject({
      code: 'TOPOLOGY_MISMATCH',
      message: expect.stringContaining('.classic()'),
    });
    expect(await h.depth('orders')).toBe(1);
  });

  it.each<[string, object, string | Queue]>([
    ['as a classic queue', {}, orders],
    ['by its name, if it is not durable', { durable: false }, 'orders'],
    ['with its length limit', { maxLength: 9 }, new Queue('orders', { type: 'classic', maxLength: 9 })],
    ['as a quorum queue', QUORUM, new Queue('orders')],
  ])('is kept %s, with retry and parking', async (_how, queueOptions, queues) => {
    await client({ queueOptions }).emit('placed', 1);
    const seen = new Inbox();
    const failing = (data: unknown) => {
      seen.push(data);
      throw new Error('down');
    };

    await h.boot([listener({ queues, converter, retry: quickRetry().build() }, failing)]);

    expect((await h.take('orders.dlq')).content.toString()).toBe('{"pattern":"placed","data":1}');
    expect(seen.items).toEqual([1, 1, 1]);
  });

  it('is consumed by its name again once a client has declared it anew', async () => {
    const queueOptions = { durable: false };
    await client({ queueOptions }).emit('placed', 1);
    const inbox = new Inbox();
    await h.boot([listener({ queues: 'orders', converter }, inbox.push)]);
    await inbox.first();

    await (await h.raw()).deleteQueue('orders');
    await client({ queueOptions }).emit('placed', 2);

    expect(await inbox.take(2)).toEqual([1, 2]);
  });

  it('is shared by old and new instances', async () => {
    @Controller()
    class Old {
      @MessagePattern('who')
      who() {
        return 'old';
      }
    }
    await h.boot([listener({ queues: orders, converter }, () => 'new')]);
    await startServer(Old);
    const { send } = client();

    const answers = new Set();
    await until(async () => answers.add((await send('who', {}))[0]).size === 2);

    expect(answers).toEqual(new Set(['old', 'new']));
  });
});

describe('a queue that we declared first', () => {
  it.each<[string, RmqOptions['options'], Queue]>([
    ['its defaults', {}, orders],
    [
      'a length limit',
      { queueOptions: { maxLength: 9 } },
      new Queue('orders', { type: 'classic', maxLength: 9, noDefaultArguments: true }),
    ],
    ['a quorum queue', { queueOptions: QUORUM }, new Queue('orders', { noDefaultArguments: true })],
    ['noAssert', { noAssert: true }, new Queue('orders')],
  ])('serves a Nest client and a Nest server with %s', async (_what, options, queue) => {
    @Controller()
    class Old {
      @MessagePattern('who')
      who() {
        return 'old';
      }
    }
    const { registry } = await h.boot([listener({ id: 'new', queues: queue, converter }, () => 'new')]);
    const { send } = client(options);
    expect(await send('who', {})).toEqual(['new']);

    await registry.stop('new');
    await startServer(Old, options);

    expect(await send('who', {})).toEqual(['old']);
  });
});
