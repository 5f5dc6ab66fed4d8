import { describe, expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import {
  Binding,
  DirectExchange,
  FanoutExchange,
  Queue,
  RABBIT_DRIVER,
  RabbitListener,
  RabbitModule,
  RetryInterceptorBuilder,
  type MessageContext,
} from 'nestjs-warren';
import { DeadLetterModule, DeadLetterService } from 'nestjs-warren/dead-letters';
import { RabbitTestKit } from 'nestjs-warren/testing';
import { asTheyCame, partitionQueue, retryQueue } from '../../rabbitmq/src/internal.js';
import { routedCopy } from '../../rabbitmq/src/message/routed.js';
import { quickRetry, useHarness } from '../../rabbitmq/test/support/harness.js';
import { Inbox } from '../../rabbitmq/test/support/inbox.js';
import {
  bootService,
  depthBecomes,
  drain,
  fill,
  managementUrl,
  numbers,
  onChannels,
  parked,
} from './support.js';

const h = useHarness();
const orders = new DirectExchange('orders');
const old = (options = {}) =>
  new Binding({ queue: new Queue('old', options), exchange: orders, key: 'placed' });
const api = () => ({ management: managementUrl() });
const plain = () => ({});

const names = async (kind: string) =>
  (await h.vhost.management.get<any[]>(`${kind}/${h.vhost.name}?disable_stats=true`))
    .map(({ name }) => name as string)
    .filter((name) => name && !name.startsWith('amq.'))
    .sort();

function listenerOn(queue: Queue, calls: Inbox<any>, options = {}) {
  class Listener {
    @RabbitListener({ queues: queue, retry: quickRetry('stateful', 3).build(), ...options })
    handle(payload: unknown, { attempt, exchange, routingKey }: MessageContext) {
      calls.push([payload, attempt, exchange, routingKey]);
      if (payload === 'bad') throw new Error('declined');
    }
  }
  return Listener;
}

describe('move', () => {
  it('keeps the address, the types of headers and the attempts that were used', async () => {
    const { service, template } = await bootService(h, [old({ type: 'classic' }), new Queue('new')]);
    const typed = { ratio: { '!': 'double', value: 2 }, small: { '!': 'long', value: 7 } };
    await h.publish('orders', 'placed', '"good"', { headers: typed, expiration: 600_000 });
    const history = {
      'x-warren-queue': 'old',
      'retry-count': 2,
      'x-original-exchange': 'orders',
      'x-original-routingKey': 'placed',
    };
    await template.convertAndSend('', 'old', 'good', { headers: {} });
    await h.publish('', 'old', '"bad"', { headers: history });

    expect(await service.move('old', 'new')).toEqual({ from: 'old', to: 'new', moved: 3, left: 0 });

    const [first] = await service.show('new');
    expect(asTheyCame(first!.properties)).toMatchObject({
      headers: typed,
      expiration: '600000',
      messageId: undefined,
    });
    const calls = new Inbox();
    await h.boot([listenerOn(new Queue('new'), calls)]);
    expect(await calls.take(3)).toEqual([
      ['good', 1, 'orders', 'placed'],
      ['good', 1, '', 'old'],
      ['bad', 3, 'orders', 'placed'],
    ]);
  });

  it("keeps a dead letter's history, and a waiting retry's attempts", async () => {
    const dying = old({ deadLetterExchange: '', deadLetterRoutingKey: 'old.dlq', ttl: 1 });
    const queues = ['old.dlq', 'new', 'new.dlq'].map((name) => new Queue(name));
    const { service } = await bootService(h, [dying, ...queues, retryQueue('old', 60_000).queue]);
    await h.publish('orders', 'placed', 'late');
    await fill(h, 'old.retry.60000', 1, () => ({ headers: { 'x-warren-queue': 'old', 'retry-count': 1 } }));
    await depthBecomes(h, 'old.dlq', 1);

    await service.move('old.dlq', 'new.dlq');
    await service.move('old.retry.60000', 'new');

    expect(await service.show('new.dlq')).toMatchObject([
      { failedIn: 'old', error: 'expired', exchange: 'orders', routingKey: 'placed' },
    ]);
    expect((await h.take('new')).properties.headers).toMatchObject({
      'x-warren-queue': 'new',
      'retry-count': 1,
    });
  });

  it('keeps the order and ends under constant traffic', async () => {
    const { service, template } = await bootService(h, [old(), new Queue('new')]);
    await fill(h, 'old', 1200, plain);
    let sent = 1200;
    const stop = new AbortController();
    const traffic = (async () => {
      while (!stop.signal.aborted)
        await template.convertAndSend('orders', 'placed', 1, { messageId: String(sent++) });
    })();

    const { moved } = await service.move('old', 'new');
    stop.abort();
    await traffic;

    expect(moved).toBeGreaterThanOrEqual(1200);
    expect(await service.move('old', 'new')).toMatchObject({ moved: sent - moved, left: 0 });
    expect(await drain(h, 'new')).toEqual(numbers(sent));
  });

  it.each([
    { maxLength: 30 },
    { maxLength: 30, type: 'classic', overflow: 'drop-head' },
    { maxLengthBytes: 50, type: 'classic' },
  ] as const)('stops at a full queue with %j, and has lost and reordered none', async (options) => {
    const { service } = await bootService(h, [old(), new Queue('new', options)]);
    await fill(h, 'old', 100, plain);

    expect(await service.move('old', 'new')).toMatchObject({
      moved: 30,
      left: 70,
      problem: expect.stringContaining('full'),
    });
    expect([...(await drain(h, 'new')), ...(await drain(h, 'old'))]).toEqual(numbers(100));
  });

  it('follows the consumer of a queue with a length limit, in order', async () => {
    const { service } = await bootService(h, [old(), new Queue('new', { maxLength: 20 })]);
    await fill(h, 'old', 100, plain);
    const ids = new Inbox();
    await (await h.raw()).consume('new', (it) => ids.push(it?.properties.messageId), { noAck: true });

    expect(await service.move('old', 'new')).toEqual({ from: 'old', to: 'new', moved: 100, left: 0 });
    expect(await ids.take(100)).toEqual(numbers(100));
  });

  it('takes the older messages of the partitions first, as they were before routing', async () => {
    const partitions = [0, 1].map((index) => partitionQueue('old', index, 2));
    const { service, template } = await bootService(h, [
      old({ singleActiveConsumer: true }),
      ...partitions,
      new Queue('new'),
    ]);
    const first = {
      exchange: 'orders',
      routingKey: 'placed',
      body: Buffer.from('1'),
      properties: { messageId: 'first' },
    };
    await template.send('', 'old.partition.1', routedCopy(first, { sequence: 1 }));
    await fill(h, 'old', 1, plain);

    expect(await service.queues('old')).toMatchObject([{ messages: 2 }]);
    await expect(service.move('old', 'old.partition.0')).rejects.toMatchObject({ code: 'INVALID_OPTIONS' });
    expect(await service.move('old', 'new')).toMatchObject({ moved: 2, left: 0 });

    const [moved, newer] = await service.show('new');
    expect([moved, newer]).toMatchObject([first, { properties: { messageId: '0' } }]);
    expect(moved!.properties.headers).not.toHaveProperty('x-warren-partition');
    const { service: informed } = await bootService(h, [], api());
    expect((await informed.retire('old')).queues).toEqual(['old', 'old.partition.0', 'old.partition.1']);
  });
});

describe('retire', () => {
  it("deletes a listener's queues and exchanges once they are idle, and nothing of the user's", async () => {
    const calls = new Inbox();
    const app = await h.boot([listenerOn(new Queue('old', { maxLength: 100 }), calls)]);
    await app.template.convertAndSend('', 'old', 'bad');
    await depthBecomes(h, 'old.dlq', 1);
    const theirs = [
      new Queue('old.crashes'),
      new Queue('old.partition.0'),
      new Queue('old.retry.1000', { ttl: 1000 }),
      new Queue('older'),
    ];
    const { service } = await bootService(h, [...theirs, new DirectExchange('old.retry.1000')], api());

    expect(await service.retire('old')).toMatchObject({
      retired: false,
      queues: [],
      obstacles: expect.arrayContaining(['Queue "old" has 1 consumer.', 'Queue "old.dlq" holds 1 message.']),
    });
    await app.app.close();
    await service.purge('old.dlq');
    const { retired, queues } = await service.retire('old');

    expect([retired, queues.toSorted()]).toEqual([
      true,
      ['old', 'old.dlq', 'old.due', 'old.due.retry.10', 'old.due.retry.20'],
    ]);
    expect([await names('queues'), await names('exchanges')]).toEqual([
      theirs.map(({ name }) => name),
      ['old.retry.1000'],
    ]);
  });

  it('waits for the delayed messages that are addressed to it, and does not delay them further', async () => {
    const { service, template } = await bootService(
      h,
      [old(), new Queue('old.due'), new Queue('other')],
      api(),
    );
    for (const queue of ['other', 'old']) await template.convertAndSend('', queue, 1, { delay: 600_000 });
    await template.convertAndSend('orders', 'placed', 1, { delay: 600_000 });

    for (let round = 0; round < 2; round++) {
      expect((await service.retire('old')).obstacles).toEqual([
        'Queue "old" is the address of 2 delayed messages.',
      ]);
    }
    expect((await h.take('warren.delay.@guest.524288')).properties.headers).not.toHaveProperty(
      'x-warren-run',
    );
    expect(await service.retire('other')).toMatchObject({ retired: true });
  });

  it('leaves what other queues dead-letter to', async () => {
    const { service } = await bootService(
      h,
      [
        new Binding({ queue: new Queue('old'), exchange: new FanoutExchange('old.retry') }),
        new Queue('old.dlq'),
        new Queue('theirs', { type: 'classic', deadLetterExchange: '', deadLetterRoutingKey: 'old.dlq' }),
        new Queue('wait', { type: 'classic', deadLetterExchange: 'old.retry', ttl: 600_000 }),
      ],
      api(),
    );
    await fill(h, 'wait', 1, plain);

    expect((await service.retire('old')).obstacles).toEqual([expect.stringContaining('"wait" has messages')]);
    await service.purge('wait');

    expect(await service.retire('old')).toMatchObject({ retired: true, queues: ['old'], exchanges: [] });
  });

  it('outwaits a consumer that soon leaves, as the one that renews a helper queue does', async () => {
    const { service, admin } = await bootService(h, [new Queue('old'), new Queue('old.dlq')], api());
    const raw = await h.raw();
    const { consumerTag } = await raw.consume('old.dlq', () => {});
    let sightings = 0;
    onChannels(admin, (channel) => {
      const check = channel.checkQueue.bind(channel);
      channel.checkQueue = async (name) => {
        const info = await check(name);
        if (name === 'old.dlq' && ++sightings === 6) await raw.cancel(consumerTag);
        return info;
      };
    });

    expect(await service.retire('old')).toMatchObject({ retired: true, queues: ['old', 'old.dlq'] });
  });

  it('counts what AMQP does not: unacked messages of a classic queue, and those that wait for dead-lettering', async () => {
    const queues = [
      new Queue('held', { type: 'classic' }),
      new Queue('stuck', { deadLetterExchange: 'missing', ttl: 1 }),
    ];
    const { service } = await bootService(h, queues, api());
    for (const { name } of queues) await fill(h, name, 1, plain);
    await (await h.raw()).get('held');
    await depthBecomes(h, 'stuck', 0);
    const blind = await bootService(h);

    const results = await Promise.all([
      service.retire('held'),
      service.retire('stuck'),
      blind.service.retire('held').catch((error) => ({ obstacles: [error.message] })),
    ]);

    expect(results.map(({ obstacles }) => obstacles.join())).toEqual(
      ['"held" holds 1 message', '"stuck" holds 1 message', 'needs the management API'].map((it) =>
        expect.stringContaining(it),
      ),
    );
    expect(await names('queues')).toEqual(['held', 'stuck']);
  });

  it.each(['quorum', 'classic'] as const)(
    'keeps a message that reaches a %s queue just before the delete',
    async (type) => {
      const { service, admin } = await bootService(
        h,
        [new Binding({ queue: new Queue('old', { type }), exchange: 'amq.fanout' }), new Queue('old.dlq')],
        api(),
      );

      onChannels(admin, (channel) => {
        const remove = channel.deleteQueue.bind(channel);
        channel.deleteQueue = async (name, ...rest) => {
          if (name === 'old') await fill(h, 'old', 3, plain);
          return remove(name, ...rest);
        };
      });

      expect(await service.retire('old')).toMatchObject({
        retired: false,
        queues: [],
        obstacles: { length: 1 },
      });
      await h.publish('amq.fanout', '', 'still routed', { messageId: '3' });
      expect(await drain(h, 'old')).toEqual(numbers(4));
    },
  );
});

it('runs on the test kit', async () => {
  const kit = new RabbitTestKit();
  const calls = new Inbox();
  const retry = RetryInterceptorBuilder.stateful().maxAttempts(1).build();
  const app = await Test.createTestingModule({
    imports: [RabbitModule.forRoot({ urls: 'amqp://test-kit.invalid' }), DeadLetterModule],
    providers: [listenerOn(new Queue('work'), calls, { retry, circuitBreaker: false })],
  })
    .overrideProvider(RABBIT_DRIVER)
    .useValue(kit)
    .compile();
  app.useLogger(false);
  h.defer(() => app.close());
  await app.init();
  const service = app.get(DeadLetterService);
  kit.declare(new Queue('old'), new Queue('old.dlq'));
  for (let i = 0; i < 30; i++) await kit.deliver('', 'old.dlq', `order ${i}`, parked('old') as any);
  await kit.deliver('', 'old', 'bad');

  expect((await service.list('old.dlq', { maxUnacked: 8 })).total).toBe(30);
  expect(await service.move('old', 'work')).toMatchObject({ moved: 1 });
  expect(await service.replay('old.dlq', { body: 'order 17', to: 'work' })).toMatchObject({ replayed: 1 });
  await kit.idle();

  expect(calls.items.map(([payload]: any) => payload)).toEqual(['bad', 'order 17']);
  expect(await service.show('work.dlq')).toMatchObject([
    { failedIn: 'work', error: 'declined', routingKey: 'old' },
  ]);
  expect(kit.sent().map(({ payload }) => payload)).toEqual(['bad', 'order 17']);
  expect(kit.parked('work')).toHaveLength(1);
  expect(await service.purge('old.dlq')).toMatchObject({ purged: 29 });
});
