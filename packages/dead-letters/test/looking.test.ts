import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { Queue } from 'nestjs-warren';
import { startProxy, until } from '#servers';
import { useHarness } from '../../rabbitmq/test/support/harness.js';
import {
  addUser,
  bootService,
  depthBecomes,
  drain,
  fill,
  managementUrl,
  numbers,
  onChannels,
  parked,
  watchUnacked,
  withAndWithout,
} from './support.js';

const h = useHarness();
const QUORUM = { 'x-queue-type': 'quorum' };
const foreign = async (args: object, options = {}) =>
  (await h.raw()).assertQueue('dlq', { arguments: args, ...options });
const policyIsSeen = () =>
  until(
    async () => (await h.vhost.management.get<any>(`queues/${h.vhost.name}/dlq`)).effective_policy_definition,
  );

describe('looking at a dead-letter queue', () => {
  it('groups by error and origin, masking the ids that differ', async () => {
    const { service } = await bootService(h, [new Queue('dlq')]);
    const failures = [
      parked('work', 'No order 7'),
      parked('work', 'No order 10002'),
      parked('work', 'No order 10003'),
      parked('other', 'HTTP 503 after 5000 ms'),
      parked('other', 'HTTP 503 after 5000 ms'),
      { headers: { 'x-exception-message': 'from Spring' } },
    ];
    await fill(h, 'dlq', 6, (i) => failures[i]!);

    expect(await service.list('dlq')).toEqual({
      queue: 'dlq',
      total: 6,
      ungrouped: 0,
      groups: [
        { error: 'No order *', failedIn: 'work', count: 3 },
        { error: 'HTTP 503 after 5000 ms', failedIn: 'other', count: 2 },
        { error: 'from Spring', count: 1 },
      ],
    });
    const shown = await service.show('dlq', { error: 'no ORDER *', limit: 2 });
    expect(shown.map(({ body }) => String(body))).toEqual(['0', '1']);
  });

  describe.each(withAndWithout)('%s the management API', (_, options) => {
    it.each([
      ['our own queue', new Queue('dlq').arguments],
      ['a classic queue', { 'x-queue-type': 'classic', 'x-max-length': 1000 }],
      ['a quorum queue with a limit of 4', { ...QUORUM, 'x-delivery-limit': 4 }],
      ['a quorum queue with a limit of 0', { ...QUORUM, 'x-delivery-limit': 0 }],
      ['a quorum queue with a limit of -1', { ...QUORUM, 'x-delivery-limit': -1 }],
    ])('keeps every message of %s, in order, however often it looks', async (_, args) => {
      await foreign(args);
      await fill(h, 'dlq', 40);
      const { service } = await bootService(h, [], options());

      for (let round = 0; round < 2; round++) {
        expect((await service.list('dlq')).groups).toEqual([{ error: 'boom', failedIn: 'work', count: 40 }]);
        for (const limit of [3, 20]) {
          expect((await service.show('dlq', { limit })).map(({ body }) => String(body))).toEqual(
            numbers(limit),
          );
        }
      }
      expect(await drain(h, 'dlq')).toEqual(numbers(40));
    });

    it.each([0, 1])(
      'loses nothing under a delivery limit of %d that a policy puts on our own queue',
      async (limit) => {
        const policy = { pattern: '.', definition: { 'delivery-limit': limit } };
        await h.vhost.management.put(`policies/${h.vhost.name}/limit`, policy);
        const { service } = await bootService(h, [new Queue('dlq')], options());
        await fill(h, 'dlq', 5);

        for (let round = 0; round < 4; round++) expect((await service.list('dlq')).total).toBe(5);
      },
    );

    it('does not delete an auto-delete queue', async () => {
      await foreign({}, { autoDelete: true });
      await fill(h, 'dlq', 30);
      const { service } = await bootService(h, [], options());

      expect((await service.list('dlq')).total).toBe(30);
      expect(await drain(h, 'dlq')).toEqual(numbers(30));
    });

    it('refuses a limited queue whose messages need their own routing key to go on', async () => {
      await foreign({
        ...QUORUM,
        'x-delivery-limit': 5,
        'x-message-ttl': 600_000,
        'x-dead-letter-exchange': 'amq.topic',
      });
      await fill(h, 'dlq', 1);
      const { service } = await bootService(h, [], options());

      await expect(service.list('dlq')).rejects.toThrow(/limit of 5.*dead-letter-routing-key/);
    });

    it('does not look at a limited queue that is too full for a copy, but replays it', async () => {
      await foreign({ ...QUORUM, 'x-delivery-limit': 0, 'x-max-length': 40, 'x-overflow': 'reject-publish' });
      await fill(h, 'dlq', 40);
      const { service } = await bootService(h, [new Queue('work')], options());

      await expect(service.list('dlq')).rejects.toThrow('too near its max-length');
      expect((await service.replay('dlq')).replayed).toBe(40);
    });
  });

  it("loses nothing under the broker's default delivery limit", async () => {
    await foreign(QUORUM);
    await fill(h, 'dlq', 3);
    const { service } = await bootService(h, [], { management: managementUrl() });
    await policyIsSeen();

    for (let round = 0; round < 23; round++) expect(await service.show('dlq')).toHaveLength(3);
  });

  it('writes nothing where it knows that it need not, and names a way where it would have to', async () => {
    const management = managementUrl();
    await h.boot([new Queue('dlq')]);
    const { urls } = await addUser(h, { configure: '', write: '' });
    const { service } = await bootService(h, [], { urls, management });
    await fill(h, 'dlq', 1500);
    await policyIsSeen();

    for (let round = 0; round < 3; round++) expect(await service.show('dlq')).toHaveLength(10);
    await expect(service.list('dlq', { maxUnacked: 900 })).rejects.toThrow('--max-unacked');
    expect((await service.list('dlq')).total).toBe(1500);
    expect((await service.purge('dlq', { error: 'boom', dryRun: true })).purged).toBe(1500);
    expect(await drain(h, 'dlq')).toEqual(numbers(1500));
  });

  it.each(['quorum', 'classic'] as const)(
    'holds under 1,000 of 1,500 unacked in a %s queue when told to',
    async (type) => {
      const { service, admin } = await bootService(h, [new Queue('dlq', { type })]);
      await fill(h, 'dlq', 1500);
      const unacked = watchUnacked(admin);

      expect((await service.list('dlq', { maxUnacked: 900 })).total).toBe(1500);

      expect(unacked.most).toBeGreaterThan(0);
      expect(unacked.most).toBeLessThan(1000);
      expect(await drain(h, 'dlq')).toEqual(numbers(1500));
    },
  );

  it('names a way when it loses its connection while it holds many', async () => {
    const proxy = await startProxy(h.url);
    h.defer(() => proxy.stop());
    const { service } = await bootService(h, [new Queue('dlq', { type: 'classic' })], { urls: proxy.url });
    await fill(h, 'dlq', 1500);

    const list = service.list('dlq', { onProgress: ({ read }) => read > 1000 && proxy.cut() });

    await expect(list).rejects.toMatchObject({
      code: 'CONNECTION_FAILED',
      message: expect.stringContaining('(--max-unacked) to 900'),
    });
  });

  it('puts back in order what it has held from many pages', async () => {
    const { service } = await bootService(h, [new Queue('dlq')], { management: managementUrl() });
    await fill(h, 'dlq', 2000, (i) => parked('work', i % 50 ? 'goes' : 'stays'));
    await policyIsSeen();

    await service.purge('dlq', { error: 'goes', maxUnacked: 100 });

    expect(await drain(h, 'dlq')).toEqual(numbers(40).map((it) => String(Number(it) * 50)));
  });

  it('refuses a full queue whose policy it cannot see', async () => {
    const { service } = await bootService(h, [new Queue('dlq', { maxLength: 5 })]);
    await fill(h, 'dlq', 5);

    await expect(service.list('dlq')).rejects.toThrow(/management URL.*max-length/);
  });

  it.each([
    ['a quorum queue', {}, 900],
    ['a quorum queue that is too deep to hold', {}, 40],
    ['a quorum queue with a limit of 0', { deliveryLimit: 0 }, 900],
    ['a classic queue that is too deep to hold', { maxPriority: 9 }, 40],
  ])('counts and replays exactly with priorities in %s', async (_, options, maxUnacked) => {
    const { service } = await bootService(h, [new Queue('dlq', options), new Queue('work')]);
    const isUrgent = (i: any) => i % 5 === 0;
    await fill(h, 'dlq', 100, (i) =>
      isUrgent(i) ? { ...parked('work', 'urgent'), priority: 9 } : parked('work', 'normal'),
    );

    for (let round = 0; round < 2; round++) await service.show('dlq', { limit: 1, maxUnacked });
    for (let round = 0; round < 2; round++) {
      const { groups } = await service.list('dlq', { maxUnacked });
      expect(groups.map(({ count }) => count)).toEqual([80, 20]);
    }
    expect(await service.replay('dlq', { error: 'normal', maxUnacked })).toMatchObject({
      replayed: 80,
      kept: 0,
    });
    expect(await drain(h, 'work')).toEqual(numbers(100).filter((it) => !isUrgent(it)));
    expect((await drain(h, 'dlq')).sort()).toEqual(numbers(100).filter(isUrgent).sort());
  });

  it('names a way when messages with a higher priority are too many to read past', async () => {
    const { service } = await bootService(h, [new Queue('dlq', { maxPriority: 9 })]);
    await fill(h, 'dlq', 100, (i) => ({ priority: i % 2 }));

    await expect(service.list('dlq', { maxUnacked: 40 })).rejects.toThrow(/higher priority.*--max-unacked/);
    expect((await service.list('dlq')).total).toBe(100);
  });

  it('confirms a count of 0, or fails', async () => {
    const { service, admin } = await bootService(h, [new Queue('dlq'), new Queue('empty')]);
    await fill(h, 'dlq', 3);
    // As the broker answers for a quorum queue that is slow, or has no leader.
    let blanks = 0;
    let wait = 260;
    const connection = onChannels(admin, (channel) => {
      const check = channel.checkQueue.bind(channel);
      channel.checkQueue = async (name) => {
        const info = await check(name);
        return name === 'dlq' && blanks-- > 0
          ? sleep(wait, { name, messageCount: 0, consumerCount: 0 })
          : info;
      };
    });

    expect((await service.list('empty')).total).toBe(0);
    blanks = 3;
    expect((await service.list('dlq')).total).toBe(3);

    [blanks, wait] = [Infinity, 0];
    connection.touchQueues = () => Promise.reject(new Error('no leader'));
    for (const call of ['list', 'replay', 'purge', 'queues'] as const) {
      await expect(service[call]('dlq')).rejects.toThrow('"dlq" could not be counted');
    }
  });

  it('has one reader at a time, whichever app the second is in, but allows other consumers', async () => {
    const { service } = await bootService(h, [new Queue('dlq'), new Queue('work')]);
    const other = await bootService(h);
    const restricted = await bootService(h, [], { urls: (await addUser(h, { configure: '^dlq$' })).urls });
    await fill(h, 'dlq', 30);
    const refusals: Promise<unknown>[] = [];

    await service.browse('dlq', () => {
      if (refusals.length > 0) return undefined;
      const calls = [service.list('dlq'), other.service.replay('dlq'), restricted.service.purge('dlq')];
      refusals.push(...calls.map((it) => it.catch(String)));
      return Promise.all(refusals);
    });

    expect(await Promise.all(refusals)).toEqual(Array(3).fill(expect.stringContaining('has another reader')));
    await (await h.raw()).consume('work', () => {});
    expect((await other.service.list('work')).total).toBe(0);
    // With no lock of its own, it cannot tell a consumer from a reader.
    await expect(restricted.service.list('work')).rejects.toThrow('permission on "work.warren-lock"');
    expect((await restricted.service.list('dlq')).total).toBe(30);
    expect(await drain(h, 'dlq')).toEqual(numbers(30));
  });

  it('points from a work queue to its dead letters', async () => {
    const { service } = await bootService(h, [new Queue('work'), new Queue('work.dlq')]);
    await fill(h, 'work.dlq', 2);

    expect(await service.list('work')).toMatchObject({
      total: 0,
      parked: { count: 2, queues: ['work.dlq'] },
    });
  });

  it('keeps the history of a message that it has to replace by a copy', async () => {
    await foreign({ ...QUORUM, 'x-delivery-limit': 0 });
    const work = new Queue('work', { deadLetterExchange: '', deadLetterRoutingKey: 'dlq', deliveryLimit: 1 });
    const { service } = await bootService(h, [work]);
    const channel = await h.raw();
    await channel.bindQueue('work', 'amq.direct', 'created');
    await channel.bindQueue('dlq', 'amq.direct', 'stray');
    await h.publish('amq.direct', 'created', Buffer.from([0xff, 0]), { headers: { tenant: 'a' } });
    channel.reject(await until(() => channel.get('work')), false);
    await depthBecomes(h, 'dlq', 1);
    await h.publish('amq.direct', 'stray', 'no history');

    const [first] = await service.show('dlq');
    const { 'x-death': death, tenant } = first!.properties.headers!;
    for (let round = 0; round < 2; round++) {
      const [dead, stray] = await service.show('dlq');
      expect(dead).toMatchObject({
        exchange: 'amq.direct',
        routingKey: 'created',
        failedIn: 'work',
        error: 'rejected',
      });
      expect(dead!.properties.headers).toMatchObject({ 'x-death': death, tenant });
      expect([...dead!.body]).toEqual([0xff, 0]);
      expect(stray).toMatchObject({ exchange: 'amq.direct', routingKey: 'stray', failedIn: undefined });
    }
  });

  it('reads nothing from a limited queue if it could not send a copy', async () => {
    await foreign({ ...QUORUM, 'x-delivery-limit': 0 });
    await fill(h, 'dlq', 3);
    const { urls } = await addUser(h, { write: '' });
    const { service } = await bootService(h, [], { urls });

    await expect(service.list('dlq')).rejects.toMatchObject({
      code: 'ACCESS_REFUSED',
      message: expect.stringContaining('was not read'),
    });
    expect(await drain(h, 'dlq')).toEqual(numbers(3));
  });

  it('takes the most care of a queue that it may not ask about', async () => {
    await foreign({ ...QUORUM, 'x-delivery-limit': 0 });
    await fill(h, 'dlq', 20);
    const { urls } = await addUser(h, { configure: '' });
    const { service } = await bootService(h, [], { urls });

    expect(await service.show('dlq', { limit: 2 })).toHaveLength(2);
    expect(await drain(h, 'dlq')).toEqual(numbers(20));
  });

  it('ends when another consumer takes the rest', async () => {
    const { service } = await bootService(h, [new Queue('dlq')]);
    await fill(h, 'dlq', 100);
    const channel = await h.raw();
    const taken = new Set<string>();
    let seen = 0;

    await service.browse('dlq', async () => {
      if (seen++ > 0) return;
      await channel.consume('dlq', (it) => it && taken.add(it.properties.messageId), { noAck: true });
      await depthBecomes(h, 'dlq', 0);
    });

    expect(seen).toBeLessThan(100);
    await until(() => taken.size === 100);
  });

  it.each([
    ['a single active', { 'x-single-active-consumer': true }, {}, /single active consumer/],
    ['an exclusive', {}, { exclusive: true }, /exclusive consumer/],
  ])('says so when %s consumer has the queue', async (_, args, consumer, message) => {
    await foreign(args);
    await fill(h, 'dlq', 5);
    const channel = await h.raw();
    await channel.prefetch(1);
    await channel.consume('dlq', () => {}, consumer);
    const { service } = await bootService(h);

    await expect(service.list('dlq')).rejects.toThrow(message);
    expect(await h.depth('dlq')).toBe(4);
  });

  it('puts everything back when the visitor throws', async () => {
    const { service } = await bootService(h, [new Queue('dlq')]);
    await fill(h, 'dlq', 50);

    await expect(service.browse('dlq', () => Promise.reject(new Error('mine')))).rejects.toThrow('mine');
    expect(await drain(h, 'dlq')).toEqual(numbers(50));
  });

  it('names a queue that does not exist, and does not create it', async () => {
    const { service } = await bootService(h);

    await expect(service.list('typo')).rejects.toThrow('There is no queue "typo"');
    expect(await h.vhost.management.get(`queues/${h.vhost.name}`)).toHaveLength(0);
  });
});
