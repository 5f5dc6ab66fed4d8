import { gzipSync } from 'node:zlib';
import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import {
  FanoutExchange,
  GUnzipPostProcessor,
  GZipPostProcessor,
  MemoryIdempotencyStore,
  Queue,
  RabbitListener,
  RabbitModule,
  type MessageContext,
} from 'nestjs-warren';
import {
  DeadLetterModule,
  InjectDeadLetterService,
  type DeadLetterService,
} from 'nestjs-warren/dead-letters';
import { startProxy, until } from '#servers';
import { enclose } from '../../rabbitmq/src/template/delay/delayed-message.js';
import { partitionQueue } from '../../rabbitmq/src/internal.js';
import { routedCopy } from '../../rabbitmq/src/message/routed.js';
import { quickRetry, useHarness } from '../../rabbitmq/test/support/harness.js';
import { Inbox } from '../../rabbitmq/test/support/inbox.js';
import { bootService, depthBecomes, drain, fill, managementUrl, numbers, parked } from './support.js';

const h = useHarness();
const queues = () => [new Queue('dlq'), new Queue('work')];

describe('replay', () => {
  it('returns a parked message to its own queue alone, with fresh attempts, compressed only once', async () => {
    const calls = new Inbox();
    const exchange = new FanoutExchange('orders');
    class Listener {
      @RabbitListener({
        bindings: { queue: new Queue('work'), exchange },
        retry: quickRetry('stateful', 2).build(),
      })
      handle(payload: unknown, { attempt, exchange, routingKey }: MessageContext) {
        calls.push([payload, attempt, exchange, routingKey]);
        if (calls.items.length < 4) throw new Error('declined');
      }
    }
    const { service, template } = await bootService(h, [Listener, new Queue('bystander')], {
      template: {
        beforeSendPostProcessors: [new GZipPostProcessor()],
        afterReceivePostProcessors: [new GUnzipPostProcessor()],
      },
    });
    await (await h.raw()).bindQueue('bystander', 'orders', '');
    await template.convertAndSend('orders', 'created', { id: 1 });
    await depthBecomes(h, 'work.dlq', 1);

    expect(await service.replay('work.dlq')).toEqual({
      queue: 'work.dlq',
      replayed: 1,
      kept: 0,
      problems: [],
    });

    expect(await calls.take(4)).toEqual(
      [1, 2, 1, 2].map((attempt) => [{ id: 1 }, attempt, 'orders', 'created']),
    );
    expect([await h.depth('work.dlq'), await h.depth('bystander')]).toEqual([0, 1]);
  });

  it('returns what the broker dead-lettered, without its spent expiration', async () => {
    const work = new Queue('work', { deadLetterExchange: '', deadLetterRoutingKey: 'dlq' });
    const { service } = await bootService(h, [new Queue('dlq'), work]);
    await h.publish('', 'work', 'late', { expiration: 1 });
    await depthBecomes(h, 'dlq', 1);

    expect((await service.replay('dlq', { error: 'expired' })).replayed).toBe(1);

    const { content, properties } = await h.take('work');
    expect([String(content), properties.expiration, properties.headers!['x-death']]).toEqual([
      'late',
      undefined,
      undefined,
    ]);
  });

  it.each([0, 9])(
    'ends although every message fails again at once, some with priority %d',
    async (priority) => {
      const calls: unknown[] = [];
      class Listener {
        @RabbitListener({ queues: new Queue('work'), retry: false })
        handle(payload: unknown) {
          calls.push(payload);
          throw new Error('still broken');
        }
      }
      const { service } = await bootService(h, [Listener]);
      await fill(h, 'work.dlq', 300, (i) => ({ ...parked('work'), priority: i % 3 ? 0 : priority }));

      expect((await service.replay('work.dlq')).replayed).toBe(300);

      await depthBecomes(h, 'work.dlq', 300);
      expect([calls.length, new Set(calls.map(String)).size]).toEqual([300, 300]);
    },
  );

  it('takes the first messages that a filter means, and leaves the others in order', async () => {
    const { service } = await bootService(h, queues());
    await fill(h, 'dlq', 200, (i) => parked('work', i % 10 === 0 ? 'rare' : 'common'));
    const meant = numbers(12).map((it) => String(Number(it) * 10));

    expect((await service.replay('dlq', { error: 'rare', limit: 12, dryRun: true })).replayed).toBe(12);
    expect(await h.depth('work')).toBe(0);
    expect((await service.replay('dlq', { error: 'rare', limit: 12 })).replayed).toBe(12);

    expect(await drain(h, 'work')).toEqual(meant);
    expect(await drain(h, 'dlq')).toEqual(numbers(200).filter((it) => !meant.includes(it)));
  });

  it('leaves none of many scattered messages behind', async () => {
    const { service } = await bootService(h, queues());
    await fill(h, 'dlq', 800, (i) => parked('work', i % 2 ? 'odd' : 'even'));

    expect((await service.replay('dlq', { error: 'odd' })).replayed).toBe(400);
    expect(await drain(h, 'dlq')).toEqual(numbers(800).filter((it) => Number(it) % 2 === 0));
  });

  it('sends to another queue when told to, even messages that name none', async () => {
    const { service } = await bootService(h, queues());
    await fill(h, 'dlq', 2, (i) => (i ? {} : parked('renamed')));

    await expect(service.replay('dlq', { to: 'typo' })).rejects.toThrow('There is no queue "typo"');
    await expect(service.replay('dlq', { to: 'dlq' })).rejects.toMatchObject({ code: 'INVALID_OPTIONS' });
    expect(await service.replay('dlq', { to: 'work' })).toMatchObject({ replayed: 2, kept: 0 });
    const { headers } = (await h.take('work')).properties;
    expect([headers!['x-warren-queue'], headers!['retry-count']]).toEqual(['work', undefined]);
  });

  it('keeps what cannot go back, says why, and goes on', async () => {
    const full = new Queue('full', { type: 'classic', maxLength: 1 });
    const { service } = await bootService(h, [...queues(), full], { template: { mandatory: false } });
    await h.publish('', 'full', 'occupant');
    const failures = [{}, parked('gone'), parked('x'.repeat(300)), parked('full'), parked('work')];
    await fill(h, 'dlq', 5, (i) => failures[i]!);

    const { replayed, kept, problems } = await service.replay('dlq');

    expect([replayed, kept]).toEqual([1, 4]);
    expect(problems.map(({ reason }) => reason)).toEqual(
      ['do not name the queue', '"gone" does not exist', 'xx" does not exist', '"full" refused'].map((it) =>
        expect.stringContaining(it),
      ),
    );
    expect(await drain(h, 'dlq')).toEqual(numbers(4));
  });

  it('keeps the rest when their queue is deleted half way', async () => {
    const { service, admin } = await bootService(h, queues(), { template: { mandatory: false } });
    await fill(h, 'dlq', 2000);
    let deleted: Promise<unknown> | undefined;

    const result = await service.replay('dlq', { onProgress: () => (deleted ??= admin.deleteQueue('work')) });

    await deleted;
    expect(result.kept).toBeGreaterThan(0);
    expect(await h.depth('dlq')).toBe(2000 - result.replayed);
  });

  it('makes a plain message of a request whose caller has gone, and keeps a lasting reply address', async () => {
    const { service } = await bootService(h, queues());
    const requests = [
      { replyTo: 'replies', headers: { ...parked('work').headers, 'x-warren-deadline': 1 } },
      { replyTo: 'amq.gen-abc', ...parked('work') },
      { replyTo: 'amq.rabbitmq.reply-to.abc', ...parked('work') },
      { replyTo: 'replies', ...parked('work') },
    ];
    await fill(h, 'dlq', 4, (i) => requests[i]!);

    await service.replay('dlq');

    for (const replyTo of [undefined, undefined, undefined, 'replies']) {
      const { properties } = await h.take('work');
      expect([properties.replyTo, properties.headers!['x-warren-deadline']]).toEqual([replyTo, undefined]);
    }
  });

  it('stops at its signal, with an exact account', async () => {
    const { service } = await bootService(h, queues());
    await fill(h, 'dlq', 500);
    const stop = new AbortController();

    const { replayed } = await service.replay('dlq', { signal: stop.signal, onProgress: () => stop.abort() });

    expect(replayed).toBeGreaterThan(0);
    expect(replayed).toBeLessThan(500);
    expect(await h.depth('work')).toBe(replayed);
    expect([...(await drain(h, 'work')), ...(await drain(h, 'dlq'))]).toEqual(numbers(500));
  });

  it('rejects when the connection is cut, and has lost none', async () => {
    const proxy = await startProxy(h.url);
    h.defer(() => proxy.stop());
    const { service } = await bootService(h, queues(), { urls: proxy.url });
    await fill(h, 'dlq', 500);

    const replay = service.replay('dlq', { onProgress: ({ read }) => read > 100 && proxy.cut() });

    await expect(replay).rejects.toMatchObject({ code: 'CONNECTION_FAILED' });
    await until(async () => (await h.depth('work')) + (await h.depth('dlq')) >= 500);
    expect(new Set([...(await drain(h, 'work')), ...(await drain(h, 'dlq'))]).size).toBe(500);
  });
});

describe.each(['replay', 'move'])('%s to another queue', (command) => {
  const send = (service: DeadLetterService) =>
    command === 'move' ? service.move('dlq', 'work') : service.replay('dlq', { to: 'work' });
  const classic = (name: string, options = {}) => new Queue(name, { type: 'classic', ...options });

  it.each([
    ['a length', { maxLength: 5, overflow: 'drop-head' }, undefined],
    ['a size', { maxLengthBytes: 10, overflow: 'drop-head' }, undefined],
    ["a policy's length, while it is new", {}, { 'max-length': 5 }],
  ])('makes no queue drop its oldest messages at %s', async (_, options, definition) => {
    const { name, management } = h.vhost;
    if (definition) await management.put(`policies/${name}/short`, { pattern: '^work$', definition });
    const { service } = await bootService(
      h,
      [classic('dlq'), definition ? new Queue('work') : classic('work', options)],
      definition && { management: managementUrl() },
    );
    await fill(h, 'dlq', 20, undefined, () => 'ab');

    expect(JSON.stringify(await send(service))).toContain('is full');
    expect([await drain(h, 'work'), await drain(h, 'dlq')]).toEqual([numbers(5), numbers(15, 5)]);
  });

  it('sends nothing if the management API will not tell the limits', async () => {
    const management = Object.assign(new URL(managementUrl()), { password: 'wrong' }).href;
    const { service } = await bootService(h, [classic('dlq'), classic('work')], { management });
    await fill(h, 'dlq', 2);

    await expect(send(service)).rejects.toThrow('could not be checked');
    expect(await drain(h, 'dlq')).toEqual(numbers(2));
  });

  it('finds and sends a delayed message as it was sent', async () => {
    const { service } = await bootService(h, [classic('dlq'), classic('work')]);
    const properties = { contentType: 'application/json', correlationId: 'c', headers: { tenant: 'acme' } };
    const envelope = { exchange: 'orders', routingKey: 'placed', due: 1, mandatory: true, properties };
    const delayed = enclose(Buffer.from('1'), envelope, { queue: classic('dlq') } as any);
    await h.publish('', 'dlq', '1', delayed.properties);

    expect(await service.show('dlq', { routingKey: 'placed', headers: { tenant: 'acme' } })).toHaveLength(1);
    await send(service);

    const sent = (await h.take('work')).properties;
    expect(sent).toMatchObject(properties);
    expect(sent.headers).toMatchObject({ 'x-original-routingKey': 'placed' });
    expect(sent.headers).not.toHaveProperty('x-warren-delay');
  });
});

it('lets a listener with the old scope skip what it has handled, whatever history a moved message has', async () => {
  const calls = new Inbox();
  class Listener {
    @RabbitListener({ queues: 'work', concurrency: 1, idempotent: { scope: 'old' } })
    handle(payload: unknown) {
      calls.push(String(payload));
    }
  }
  const declared = ['old', 'work'].map((name) => new Queue(name, { type: 'classic' }));
  const wait = new Queue('wait', {
    type: 'classic',
    ttl: 1,
    deadLetterExchange: '',
    deadLetterRoutingKey: 'work',
  });
  const { service } = await bootService(h, [...declared, wait]);
  const retried = { headers: { 'x-warren-queue': 'old', 'x-warren-failed-in': 'wait', 'retry-count': 1 } };
  await fill(h, 'wait', 1, () => ({}));
  await depthBecomes(h, 'work', 1);
  await h.publish('', 'work', '1', { messageId: '1' });
  await fill(h, 'old', 1, () => retried);
  await service.move('old', 'work');
  await h.publish('', 'work', '1', { messageId: '1', ...parked('old') });
  await h.publish('', 'work', '2', { messageId: '2' });
  await h.boot([Listener], { idempotencyStore: new MemoryIdempotencyStore() });

  expect(await calls.take(3)).toEqual(['0', '1', '2']);
});

it("moves a partition's messages by their own routing key and with their expiration, also after looks", async () => {
  const declared = [new Queue('old'), partitionQueue('old', 0, 1), new Queue('work', { type: 'classic' })];
  const { service, template } = await bootService(h, declared);
  for (const routingKey of ['paid', 'placed']) {
    const sent = {
      exchange: 'orders',
      routingKey,
      body: Buffer.from('1'),
      properties: { expiration: '600000' },
    };
    await template.send(
      '',
      'old.partition.0',
      routedCopy(sent, { sequence: 1, expiresAt: Date.now() + 600_000 }),
    );
  }
  for (let look = 0; look < 2; look++) await service.list('old.partition.0');

  expect(await service.move('old', 'work', { routingKey: 'placed' })).toMatchObject({ moved: 1, left: 1 });
  expect(await service.show('work')).toMatchObject([
    { exchange: 'orders', routingKey: 'placed', failedIn: undefined, properties: { expiration: '600000' } },
  ]);
});

it('refuses to purge or move a stream, also in a dry run', async () => {
  const { service } = await bootService(h, [new Queue('work', { type: 'classic' })]);
  await (await h.raw()).assertQueue('log', { arguments: { 'x-queue-type': 'stream' } });

  await expect(service.purge('log')).rejects.toThrow('is a stream');
  await expect(service.move('log', 'work', { dryRun: true })).rejects.toThrow('is a stream');
});

describe('purge', () => {
  it('deletes what a filter means, up to a limit, or everything', async () => {
    const { service } = await bootService(h, queues());
    await fill(h, 'dlq', 10);

    expect((await service.purge('dlq', { dryRun: true })).purged).toBe(10);
    expect((await service.purge('dlq', { messageId: '1', dryRun: true })).purged).toBe(1);
    expect((await service.purge('dlq', { messageId: '1' })).purged).toBe(1);
    expect((await service.purge('dlq', { limit: '2' as any })).purged).toBe(2);
    expect((await service.show('dlq')).map(({ body }) => String(body))).toEqual(numbers(7, 3));
    expect((await service.purge('dlq')).purged).toBe(7);
    expect(await h.depth('dlq')).toBe(0);
  });

  it.each([900, 4])('deletes only what it asked about, holding %d at most', async (maxUnacked) => {
    const { service } = await bootService(h, queues());
    await fill(
      h,
      'dlq',
      5,
      () => ({ messageId: undefined }),
      () => 'twin',
    );
    const confirm = async (count: number) => {
      await h.publish('', 'dlq', 'late', { priority: 9, messageId: 'late' });
      return count === 5;
    };

    expect((await service.purge('dlq', { confirm: () => false, maxUnacked })).purged).toBe(0);
    expect((await service.purge('dlq', { confirm, maxUnacked })).purged).toBe(5);
    expect(await drain(h, 'dlq')).toEqual(['late']);
  });

  it('refuses a bad option instead of taking it for everything', async () => {
    const { service } = await bootService(h, [new Queue('dlq', { type: 'classic' })]);
    await fill(h, 'dlq', 1);

    const filters = [
      { messageID: '1' },
      { error: '' },
      { body: ' ' },
      { headers: {} },
      { headers: { a: undefined } },
    ];
    for (const options of [...filters, { limit: -1 }, { limit: NaN }, { limit: null }, { dryRun: 'maybe' }]) {
      await expect(service.purge('dlq', options as any)).rejects.toMatchObject({ code: 'INVALID_OPTIONS' });
    }
    expect(await h.depth('dlq')).toBe(1);
  });
});

it('finds messages by a header or by their body, however the sender wrote them', async () => {
  const { service } = await bootService(h, [new Queue('dlq', { type: 'classic' })]);
  const rate = { '!': 'float', value: 0.1 };
  const price = { '!': 'decimal', value: { digits: 1999, places: 2 } };
  const messages: [object, string | Buffer][] = [
    [{ headers: { 'Order-Id': 42 } }, '{"name":"Zoë"}'],
    [{ headers: { 'order-id': '42' }, contentEncoding: 'gzip' }, gzipSync('{"name": "Zo\\u00eb"}')],
    [
      { headers: { 'order-id': Buffer.from('42'), urgent: true }, contentType: 'text/plain; charset=latin1' },
      Buffer.from('ZOË', 'latin1'),
    ],
    [{ headers: { 'order-id': 420, count: 0, rate, price }, contentEncoding: 'gzip' }, 'not compressed'],
  ];
  await fill(
    h,
    'dlq',
    4,
    (i) => messages[i]![0],
    (i) => messages[i]![1],
  );
  const found = async (filter: object) =>
    (await service.show('dlq', filter)).map((it) => it.properties.messageId).join();

  expect(await found({ headers: { 'ORDER-ID': '42' } })).toBe('0,1,2');
  expect(await found({ headers: { 'order-id': 42, urgent: 'TRUE' } })).toBe('2');
  expect(await found({ headers: { count: '' } })).toBe('');
  expect(await found({ headers: { rate: '0.1', price: '19.99' } })).toBe('3');
  expect(await found({ body: 'zoe\u0308' })).toBe('0,1,2');
  expect(await found({ body: 'zoë' })).toBe('0,1,2');
  expect(await found({ body: '"name": "Zoë"' })).toBe('0,1');
  expect(await found({ body: 'not*pressed' })).toBe('3');
});

it('serves a named connection in an app that has no other', async () => {
  @Injectable()
  class Operator {
    constructor(@InjectDeadLetterService('far') readonly service: DeadLetterService) {}
  }
  const app = await h.bootModule({
    imports: [RabbitModule.forRoot({ name: 'far', urls: h.url }), DeadLetterModule.forConnection('far')],
    providers: [Operator],
  });
  await (await h.raw()).assertQueue('dlq');
  await fill(h, 'dlq', 2);

  expect((await app.get(Operator).service.list('dlq')).total).toBe(2);
});
