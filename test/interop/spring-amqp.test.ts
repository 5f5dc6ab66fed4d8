// No JVM runs here: plain amqplib writes and reads the bytes and properties that Spring AMQP does.
import { deflateSync, gunzipSync, gzipSync } from 'node:zlib';
import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import type { Options } from 'amqplib';
import { IsInt } from 'class-validator';
import {
  BindingBuilder,
  DirectExchange,
  GUnzipPostProcessor,
  GZipPostProcessor,
  JsonMessageConverter,
  Queue,
  QueueBuilder,
  RabbitHandler,
  RabbitListener,
  RepublishMessageRecoverer,
  SendTo,
  type MessageContext,
  type MessageRecoverer,
} from 'nestjs-warren';
import { quickRetry, useHarness } from '../../packages/rabbitmq/test/support/harness.js';
import { Inbox } from '../../packages/rabbitmq/test/support/inbox.js';
import { listener } from './support/listener.js';

const h = useHarness();

class Order {
  @IsInt() id!: number;
}
class Refund {
  amount!: number;
}

const queues = new Queue('orders');
const converter = new JsonMessageConverter({ typeIds: { 'com.shop.Order': Order, refund: Refund } });
const afterReceivePostProcessors = [new GUnzipPostProcessor()];
const BATCH = { springBatchFormat: 'lengthHeader4', amqp_batchSize: 3 };

/** What Spring's Jackson converter sets. It sets no message id. */
const jackson = (typeId?: string, { headers, ...rest }: Options.Publish = {}): Options.Publish => ({
  contentType: 'application/json',
  contentEncoding: 'UTF-8',
  deliveryMode: 2,
  priority: 0,
  headers: { __TypeId__: typeId, ...headers },
  ...rest,
});

/** Each member follows its length, as four bytes with the highest first. */
const batchOf = (...members: string[]) =>
  Buffer.concat(members.flatMap((it) => [Buffer.from([0, 0, 0, Buffer.byteLength(it)]), Buffer.from(it)]));

const parkedReason = async () => (await h.take('orders.dlq')).properties.headers?.['x-exception-message'];

describe('bodies', () => {
  it('reads JSON and text in the charset of content_encoding, and bytes as they are', async () => {
    const inbox = new Inbox();
    await h.boot([listener({ queues }, inbox.push)]);
    const latin1 = { contentEncoding: 'ISO-8859-1' };

    await h.publish('', 'orders', '{"name":"Zoë"}', jackson('com.shop.Customer'));
    await h.publish('', 'orders', Buffer.from('"Zoë"', 'latin1'), jackson('java.lang.String', latin1));
    await h.publish('', 'orders', 'Zoë', { contentType: 'text/plain', contentEncoding: 'UTF-8' });
    await h.publish('', 'orders', Buffer.from([0xff]), { contentType: 'application/octet-stream' });

    expect(await inbox.take(4)).toEqual([{ name: 'Zoë' }, 'Zoë', 'Zoë', Buffer.from([0xff])]);
  });

  it('parks a serialized Java object at once, with the remedy', async () => {
    await h.boot([listener({ queues }, () => {})]);

    const contentType = 'application/x-java-serialized-object';
    await h.publish('', 'orders', Buffer.from('aced0005', 'hex'), { contentType });

    expect(await parkedReason()).toMatch(/JSON message converter/);
  });
});

describe('type ids', () => {
  it('pick a listed class, which is validated, and never any other', async () => {
    const inbox = new Inbox();
    await h.boot([listener({ queues, converter, concurrency: 1 }, inbox.push)]);
    const unlisted = [
      'Order',
      'com.shop.order',
      'Function',
      'constructor',
      '__proto__',
      'toString',
      undefined,
    ];

    await h.publish('', 'orders', '{"id":"one"}', jackson('com.shop.Order'));
    for (const id of ['com.shop.Order', 'refund', ...unlisted]) {
      await h.publish('', 'orders', '{"id":1}', jackson(id));
    }

    const classes = (await inbox.take(2 + unlisted.length)).map((it) => it.constructor.name);
    expect(classes).toEqual(['Order', 'Refund', ...unlisted.map(() => 'Object')]);
    expect(await parkedReason()).toMatch(/id must be an integer/);
  });

  it("give way to the class that the handler's parameter names, for a list too", async () => {
    const inbox = new Inbox();
    @Injectable()
    class Listener {
      @RabbitListener({ queues, converter })
      one(order: Order) {
        inbox.push(order);
      }
      @RabbitListener({ queues: new Queue('lists'), converter, payloadType: Order })
      many(orders: Order[]) {
        orders.forEach(inbox.push);
      }
    }
    await h.boot([Listener]);

    await h.publish('', 'orders', '{"id":1}', jackson('refund'));
    const list = jackson('java.util.ArrayList', { headers: { __ContentTypeId__: 'java.lang.Object' } });
    await h.publish('', 'lists', '[{"id":2}]', list);

    expect(await inbox.take(2)).toEqual([expect.any(Order), expect.any(Order)]);
  });

  it('choose among handlers, and a message that matches none is parked', async () => {
    const inbox = new Inbox();
    @Injectable()
    @RabbitListener({ queues })
    class Listener {
      @RabbitHandler({ type: 'com.shop.Order' })
      order({ id }: Order) {
        inbox.push(`order ${id}`);
      }
      @RabbitHandler({ type: 'refund' })
      refund({ amount }: Refund) {
        inbox.push(`refund ${amount}`);
      }
    }
    await h.boot([Listener]);

    await h.publish('', 'orders', '{"id":1}', jackson('com.shop.Order'));
    await h.publish('', 'orders', '{"amount":5}', jackson('refund'));
    await h.publish('', 'orders', '{}', jackson('com.shop.Other'));

    expect(await inbox.take(2)).toEqual(expect.arrayContaining(['order 1', 'refund 5']));
    expect(await parkedReason()).toMatch(/com\.shop\.Other/);
  });

  it('are sent for listed classes only, since Spring throws on one that it does not know', async () => {
    class Unlisted {}
    const { template } = await h.boot([queues], { template: { converter } });

    await template.convertAndSendAll('', 'orders', [
      Object.assign(new Order(), { id: 1 }),
      new Unlisted(),
      {},
    ]);

    const { content, properties } = await h.take('orders');
    expect(content.toString()).toBe('{"id":1}');
    expect(properties).toMatchObject({
      contentType: 'application/json',
      headers: { __TypeId__: 'com.shop.Order' },
    });
    expect((await h.take('orders')).properties.headers).not.toHaveProperty('__TypeId__');
    expect((await h.take('orders')).properties.headers).not.toHaveProperty('__TypeId__');
  });
});

describe('replies', () => {
  const replies = BindingBuilder.bind(new Queue('replies')).to(new DirectExchange('rpc')).with('eu/web');

  async function bootReplier() {
    @Injectable()
    class Listener {
      @RabbitListener({ queues, converter })
      @SendTo('rpc/eu/web')
      refund({ id }: Order) {
        if (id === 0) throw new Error('no such order');
        return Object.assign(new Refund(), { amount: id });
      }
    }
    await h.boot([Listener, replies, new Queue('/own')]);
  }

  it.each<[string, Options.Publish, string, string]>([
    [
      'an exchange/key address',
      { replyTo: 'rpc/eu/web', correlationId: 'c', messageId: 'm' },
      'replies',
      'c',
    ],
    ['a queue, and not to @SendTo', { replyTo: '/own', correlationId: 'c' }, '/own', 'c'],
    ['a request with only a message id', { replyTo: 'replies', messageId: 'm' }, 'replies', 'm'],
    ['@SendTo, where there is no reply address', { messageId: 'm' }, 'replies', 'm'],
  ])('go to %s, correlated and with their own type id', async (_where, request, queue, correlationId) => {
    await bootReplier();

    await h.publish('', 'orders', '{"id":3}', jackson('com.shop.Order', request));

    const { content, properties } = await h.take(queue);
    expect(content.toString()).toBe('{"amount":3}');
    expect(properties).toMatchObject({ correlationId, headers: { __TypeId__: 'refund' } });
  });

  it("carry a handler's failure in the body and a header, and none of Spring's private headers", async () => {
    await bootReplier();

    const headers = { spring_request_return_correlation: 'r' };
    await h.publish('', 'orders', '{"id":0}', jackson('com.shop.Order', { replyTo: 'replies', headers }));

    const { content, properties } = await h.take('replies');
    expect(JSON.parse(content.toString())).toEqual({ status: 'error', message: 'no such order' });
    expect(properties.headers).toMatchObject({ 'x-warren-error': 'no such order' });
    expect(properties.headers).not.toHaveProperty('spring_request_return_correlation');
  });

  it('are read from a Spring listener, by type id and compressed', async () => {
    const { template } = await h.boot([queues], { template: { converter, afterReceivePostProcessors } });

    const reply = template.convertSendAndReceive('', 'orders', Object.assign(new Order(), { id: 3 }));
    const { replyTo, correlationId } = (await h.take('orders')).properties;
    // Spring would split any other address at a slash.
    expect(replyTo).toMatch(/^amq\.rabbitmq\.reply-to/);
    const properties = jackson('refund', { correlationId, contentEncoding: 'gzip, UTF-8' });
    await h.publish('', replyTo, gzipSync('{"amount":3}'), properties);

    expect(await reply).toBeInstanceOf(Refund);
    expect(await reply).toEqual({ amount: 3 });
  });
});

describe('batches and compression', () => {
  const members = ['{"id":1}', '{"id":2,"note":"Grüße"}', '{"id":3}'];
  const payloads = members.map((it) => JSON.parse(it));
  const compressed = (contentEncoding: string, headers = {}) =>
    jackson('com.shop.Order', { contentEncoding, headers: { springAutoDecompress: true, ...headers } });

  it('handles each member of a batch, and parks a bad one alone, as a message that Spring can read', async () => {
    const inbox = new Inbox();
    await h.boot([listener({ queues, converter }, inbox.push)]);

    const body = batchOf('{"id":1}', '{"id":"two"}', '{"id":3}');
    await h.publish('', 'orders', body, jackson('com.shop.Order', { headers: BATCH }));

    expect(await inbox.take(2)).toEqual([{ id: 1 }, { id: 3 }]);
    const { content, properties } = await h.take('orders.dlq');
    expect(content.toString()).toBe('{"id":"two"}');
    expect(properties.headers).toMatchObject({ __TypeId__: 'com.shop.Order' });
    expect(properties.headers).not.toHaveProperty('springBatchFormat');
  });

  it('parks a batch that is cut off, whole', async () => {
    const inbox = new Inbox();
    await h.boot([listener({ queues }, inbox.push)]);
    const body = batchOf(...members).subarray(0, -1);

    await h.publish('', 'orders', body, jackson(undefined, { headers: BATCH }));

    expect((await h.take('orders.dlq')).content).toEqual(body);
    expect(inbox.items).toEqual([]);
  });

  it('inflates gzip and deflate, with either separator before the charset', async () => {
    const inbox = new Inbox();
    await h.boot([listener({ queues, afterReceivePostProcessors }, inbox.push)]);

    await h.publish('', 'orders', gzipSync('"Zoë"'), compressed('gzip'));
    await h.publish('', 'orders', gzipSync('"Zoë"'), compressed('gzip, UTF-8'));
    await h.publish('', 'orders', gzipSync(Buffer.from('"Zoë"', 'latin1')), compressed('gzip:ISO-8859-1'));
    await h.publish('', 'orders', deflateSync('"Zoë"'), compressed('deflate, UTF-8'));

    expect(await inbox.take(4)).toEqual(['Zoë', 'Zoë', 'Zoë', 'Zoë']);
  });

  it.each([
    ['a body', gzipSync('{}'), {}],
    ['a batch', gzipSync(batchOf(...members)), BATCH],
  ])('parks %s that Spring has zipped, and names the remedy', async (_what, body, headers) => {
    await h.boot([listener({ queues }, () => {})]);

    await h.publish('', 'orders', body, compressed('zip, UTF-8', headers));

    expect(await parkedReason()).toMatch(/compressed \(zip, UTF-8\).*post-processor/);
  });

  it('inflates a batch, and retries one member of it alone', async () => {
    const inbox = new Inbox();
    const failSecondOnce = (order: Order, { attempt }: MessageContext) => {
      if (order.id === 2 && attempt === 1) throw new Error('busy');
      inbox.push(order);
    };
    await h.boot([
      listener({ queues, afterReceivePostProcessors, retry: quickRetry().build() }, failSecondOnce),
    ]);

    await h.publish('', 'orders', gzipSync(batchOf(...members)), compressed('gzip, UTF-8', BATCH));

    expect(await inbox.take(3)).toEqual([payloads[0], payloads[2], payloads[1]]);
  });

  it("sends a pack in Spring's batch format", async () => {
    const { template } = await h.boot([queues]);

    await template.convertAndSendAll('', 'orders', payloads, { pack: 3 });

    const { content, properties } = await h.take('orders');
    expect(content).toEqual(batchOf(...members));
    expect(properties).toMatchObject({ contentType: 'application/json', headers: BATCH });
  });

  it('compresses a body, and a pack as a whole, marked as Spring marks them', async () => {
    const beforeSendPostProcessors = [new GZipPostProcessor()];
    const { template } = await h.boot([queues], { template: { beforeSendPostProcessors } });

    await template.convertAndSend('', 'orders', payloads[1], { contentEncoding: 'UTF-8' });
    await template.convertAndSendAll('', 'orders', payloads, { pack: 3 });

    const [single, pack] = [await h.take('orders'), await h.take('orders')];
    expect(gunzipSync(single.content).toString()).toBe(members[1]);
    expect(single.properties).toMatchObject({
      contentEncoding: 'gzip, UTF-8',
      headers: { springAutoDecompress: true },
    });
    expect(gunzipSync(pack.content)).toEqual(batchOf(...members));
    expect(pack.properties).toMatchObject({
      contentEncoding: 'gzip',
      headers: { springAutoDecompress: true, ...BATCH },
    });
  });
});

const quorum = { 'x-queue-type': 'quorum' };
const deadLetter = { 'x-dead-letter-exchange': 'dead', 'x-dead-letter-routing-key': 'failed' };
const deadLettering = QueueBuilder.durable('orders')
  .deadLetterExchange('dead')
  .deadLetterRoutingKey('failed');

describe('a queue that Spring declared', () => {
  it.each<[string, object, string | Queue, string, MessageRecoverer?]>([
    ['as a classic queue', {}, QueueBuilder.durable('orders').classic().build(), 'orders.dlq'],
    ['with its dead-letter exchange', deadLetter, deadLettering.classic().build(), 'dead letters'],
    ['as a quorum queue', quorum, queues, 'orders.dlq'],
    [
      'as a quorum queue that dead-letters',
      { ...quorum, ...deadLetter },
      deadLettering.build(),
      'dead letters',
    ],
    ['by its name, which hides its dead-letter exchange', deadLetter, 'orders', 'orders.dlq'],
    [
      'by its name, with a recoverer',
      deadLetter,
      'orders',
      'dead letters',
      new RepublishMessageRecoverer('dead', 'failed'),
    ],
  ])(
    "is kept %s, and failures are parked with Spring's headers",
    async (_how, ...[args, queue, parking, recoverer = new RepublishMessageRecoverer()]) => {
      const channel = await h.raw();
      await channel.assertExchange('dead', 'direct');
      await channel.assertQueue('dead letters');
      await channel.bindQueue('dead letters', 'dead', 'failed');
      await channel.assertQueue('orders', { arguments: args });
      await channel.bindQueue('orders', 'amq.topic', 'order.*');
      await h.publish('amq.topic', 'order.placed', '{"id":1}', jackson('com.shop.Order'));

      await h.boot([
        listener({ queues: queue, retry: quickRetry().recoverer(recoverer).build() }, () =>
          Promise.reject(new Error('down')),
        ),
      ]);

      const { content, properties } = await h.take(parking);
      expect(content.toString()).toBe('{"id":1}');
      expect(properties.headers).toMatchObject({
        __TypeId__: 'com.shop.Order',
        'x-exception-message': 'down',
        'x-original-exchange': 'amq.topic',
        'x-original-routingKey': 'order.placed',
        'retry-count': expect.any(Number),
      });
      // Spring declares its queues on each connection, so that must still succeed.
      await expect(channel.assertQueue('orders', { arguments: args })).resolves.toMatchObject({
        queue: 'orders',
      });
    },
  );
});

describe('a queue that we declared first', () => {
  it.each<[string, object, QueueBuilder]>([
    ['with its defaults', {}, QueueBuilder.durable('orders').classic()],
    ['with a dead-letter exchange', deadLetter, deadLettering.classic()],
    ['as a quorum queue', quorum, QueueBuilder.durable('orders').noDefaultArguments()],
    ['as a quorum queue that dead-letters', { ...quorum, ...deadLetter }, deadLettering.noDefaultArguments()],
  ])('is declared and sent to by Spring %s', async (_how, args, builder) => {
    const inbox = new Inbox();
    await h.boot([listener({ queues: builder.build() }, inbox.push)]);

    await (await h.raw()).assertQueue('orders', { durable: true, arguments: args });
    await h.publish('', 'orders', '{"id":1}', jackson('com.shop.Order'));

    expect(await inbox.take(1)).toEqual([{ id: 1 }]);
  });
});
