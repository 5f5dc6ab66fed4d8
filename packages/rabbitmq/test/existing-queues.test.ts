import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Queue, QueueBuilder, RabbitListener, type QueueOptions } from 'nestjs-warren';
import { RabbitTestKit } from 'nestjs-warren/testing';
import { until } from '#servers';
import { useKitApps } from '../../testing/test/support/boot.js';
import { useHarness } from './support/harness.js';
import { Inbox } from './support/inbox.js';

const h = useHarness();
const bootOnKit = useKitApps();
const quorum = { 'x-queue-type': 'quorum' };
const deadLettering = { ...quorum, 'x-dead-letter-exchange': 'dlx' };
/** The broker cuts a refusal to 255 bytes, which leaves no room for the values after this name. */
const LONG_NAME = 'n'.repeat(200);

const declareElsewhere = async (name: string, values: object) =>
  (await h.raw()).assertQueue(name, { arguments: values });
const warnings = () => h.logs.items.filter((line) => line.includes('is used as it is'));

describe('a queue that differs only in the default arguments', () => {
  it.each<[string, object, QueueOptions, RegExp]>([
    ['no delivery limit', quorum, {}, /no x-delivery-limit.* after 20 redeliveries/],
    ['a low delivery limit', { ...quorum, 'x-delivery-limit': 5 }, {}, /limit = 5.* after 5 redeliveries/],
    ['a negative delivery limit', { ...quorum, 'x-delivery-limit': -1 }, {}, /limit = -1.*RabbitMQ 3/],
    [
      'a length limit alone',
      { 'x-max-length': 5 },
      { type: 'classic', maxLength: 5 },
      /no x-overflow.*drops its oldest message/,
    ],
    [
      'a dead-letter exchange alone',
      deadLettering,
      { deadLetterExchange: 'dlx' },
      /no x-delivery-limit, no x-overflow, no x-dead-letter-strategy.*may lose/,
    ],
    [
      'other values for all three',
      {
        ...deadLettering,
        'x-delivery-limit': 100_000,
        'x-overflow': 'drop-head',
        'x-dead-letter-strategy': 'at-most-once',
      },
      { deadLetterExchange: 'dlx' },
      /limit = 100000, x-overflow = drop-head, x-dead-letter-strategy = at-most-once/,
    ],
    [
      'the defaults, declared without them',
      new Queue('work').arguments,
      { noDefaultArguments: true },
      /x-delivery-limit = 2147483647, and is used as it is\.$/,
    ],
  ])('is used as it is with %s', async (_, existing, options, warning) => {
    await declareElsewhere('work', existing);
    await h.publish('', 'work', '1', { contentType: 'application/json' });
    const inbox = new Inbox();
    @Injectable()
    class Listener {
      @RabbitListener({ queues: new Queue('work', options) })
      handle(value: number) {
        inbox.push(value);
      }
    }

    await h.boot([Listener]);

    expect(await inbox.take(1)).toEqual([1]);
    expect(warnings()).toEqual([expect.stringMatching(warning)]);
    await declareElsewhere('work', existing);
  });

  it('is used by RabbitAdmin, by register() and after a reconnect, with one warning', async () => {
    await declareElsewhere('work', quorum);
    const inbox = new Inbox();
    const { admin, registry, template } = await h.boot();

    await admin.declare(new Queue('work'), new Queue('work'));
    await registry.register({ id: 'work', queues: new Queue('work') }, inbox.push);
    await h.vhost.management.closeConnections(h.vhost.name);
    await h.logs.first((line) => line.includes('consuming connection was lost'));
    await template.convertAndSend('', 'work', 1);

    expect(await inbox.take(1)).toEqual([1]);
    expect(warnings()).toHaveLength(1);
    expect(h.logs.items.filter((line) => line.startsWith('error'))).toEqual([]);
  });

  it('gets the defaults if it has to be created again', async () => {
    await declareElsewhere('work', quorum);
    const { admin } = await h.boot([new Queue('work')]);

    await (await h.raw()).deleteQueue('work');
    await h.vhost.management.closeConnections(h.vhost.name);
    await until(() => admin.getQueueInfo('work').catch(() => undefined));

    await expect(declareElsewhere('work', quorum)).rejects.toThrow("current is the value '2147483647'");
  });

  it('is named in the log even among many', async () => {
    const names = Array.from({ length: 12 }, (_, index) => `work.${index}`);
    for (const name of names) await declareElsewhere(name, { 'x-max-length': 5 });

    await h.boot(names.map((name) => new Queue(name, { type: 'classic', maxLength: 5 })));

    expect(warnings()).toHaveLength(12);
  });

  it('is used if its long name hides its delivery limit', async () => {
    await declareElsewhere(LONG_NAME, { ...quorum, 'x-delivery-limit': 5 });

    await h.boot([new Queue(LONG_NAME)]);

    expect(warnings()).toEqual([expect.stringContaining('another x-delivery-limit')]);
  });

  it('parks through its dead-letter exchange with the error', async () => {
    const routed = { deadLetterExchange: '', deadLetterRoutingKey: 'failed' };
    await declareElsewhere('work', {
      ...quorum,
      'x-dead-letter-exchange': '',
      'x-dead-letter-routing-key': 'failed',
    });
    const { registry, template } = await h.boot([new Queue('failed')]);
    await registry.register({ id: 'work', queues: new Queue('work', routed), retry: false }, () =>
      Promise.reject(new Error('no')),
    );

    await template.convertAndSend('', 'work', 1);

    expect((await h.take('failed')).properties.headers).toMatchObject({ 'x-exception-message': 'no' });
  });

  it('is used in the test kit too', async () => {
    const kit = new RabbitTestKit();
    const stated = { deadLetterExchange: 'dlx', ttl: 60_000 };
    kit.declare(new Queue('work', { ...stated, deliveryLimit: 5, noDefaultArguments: true }));
    const { admin, template } = await bootOnKit(kit);

    await expect(admin.declare(new Queue('work', { ...stated, ttl: 1 }))).rejects.toThrow('x-message-ttl');
    await admin.declare(new Queue('work', stated));
    await template.convertAndSend('', 'work', 1);

    expect(kit.messages('work')).toHaveLength(1);
  });
});

describe('a queue that lacks the defaults and differs in more', () => {
  const most = { '!': 'long', value: 2n ** 63n - 1n };

  it.each<[string, object, QueueOptions, string]>([
    ['a TTL', { ...quorum, 'x-message-ttl': 9 }, { ttl: 8 }, 'x-message-ttl = 9'],
    [
      'a TTL, beside the highest delivery limit',
      { ...quorum, 'x-delivery-limit': most, 'x-message-ttl': 9 },
      { ttl: 8 },
      'x-message-ttl = 9',
    ],
    ['a TTL that the app does not state', { ...quorum, 'x-message-ttl': 9 }, {}, 'x-message-ttl = 9'],
    [
      'its single active consumer',
      deadLettering,
      { deadLetterExchange: 'dlx', singleActiveConsumer: true },
      'x-single-active-consumer = none',
    ],
    ['a stated delivery limit', quorum, { deliveryLimit: 2_147_483_647 }, 'x-delivery-limit = none'],
    [
      'a stated overflow',
      { ...quorum, 'x-max-length': 5 },
      { maxLength: 5, overflow: 'reject-publish' },
      'x-overflow = none',
    ],
    ['its type', { 'x-dead-letter-exchange': 'dlx' }, { deadLetterExchange: 'dlx' }, 'Add .classic()'],
  ])('fails the boot over %s', async (_, existing, options, text) => {
    await declareElsewhere('work', existing);

    await expect(h.boot([new Queue('work', options)])).rejects.toMatchObject({
      code: 'TOPOLOGY_MISMATCH',
      message: expect.stringContaining(text),
    });
    expect(warnings()).toEqual([]);
  });

  it('fails the boot if only the second of two equal definitions states the argument', async () => {
    await declareElsewhere('work', { ...quorum, 'x-max-length': 5 });
    const stated = new Queue('work', { maxLength: 5, overflow: 'reject-publish' });

    await expect(h.boot([new Queue('work', { maxLength: 5 }), stated])).rejects.toThrow('x-overflow = none');
  });

  it('is compared in full under a long name', async () => {
    await declareElsewhere(LONG_NAME, { ...deadLettering, 'x-overflow': 'drop-head', 'x-message-ttl': 9 });
    const { admin } = await h.boot();
    const declare = (ttl: number) => admin.declare(new Queue(LONG_NAME, { deadLetterExchange: 'dlx', ttl }));

    await expect(declare(8)).rejects.toThrow('exists with another x-message-ttl');
    await declare(9);

    expect(warnings()).toEqual([expect.stringContaining('x-overflow = drop-head')]);
  });
});

it('lets another client declare second a queue that has no default arguments', async () => {
  await h.boot([
    QueueBuilder.durable('plain').noDefaultArguments().build(),
    new Queue('limited', { deadLetterExchange: 'dlx', maxLength: 5, noDefaultArguments: true }),
    new Queue('classic', { type: 'classic', maxLength: 5, noDefaultArguments: true }),
  ]);

  await declareElsewhere('plain', quorum);
  await declareElsewhere('limited', { ...deadLettering, 'x-max-length': 5 });
  await declareElsewhere('classic', { 'x-max-length': 5 });

  expect(warnings()).toEqual([]);
});

describe("a listener's dead-letter queue", () => {
  @Injectable()
  class Listener {
    @RabbitListener({ queues: new Queue('work'), retry: false })
    handle() {
      throw new Error('no');
    }
  }

  it('is used with whatever type and arguments it has', async () => {
    await declareElsewhere('work.dlq', { 'x-max-length': 5 });
    const { template } = await h.boot([Listener]);

    await template.convertAndSend('', 'work', 1);

    expect((await h.take('work.dlq')).content.toString()).toBe('1');
  });

  it("fails the boot with the broker's reason if the vhost has no room for it", async () => {
    await h.vhost.management.put(`vhost-limits/${h.vhost.name}/max-queues`, { value: 1 });

    await expect(h.boot([Listener])).rejects.toThrow(/"work\.dlq".*queue limit .* is reached/);
  });
});
