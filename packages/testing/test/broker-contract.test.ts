import { beforeEach, describe, expect, it } from '@jest/globals';
import {
  Binding,
  DirectExchange,
  FanoutExchange,
  Queue,
  TopicExchange,
  type DriverChannel,
  type DriverConnection,
  type QueueOptions,
  type ReceivedMessage,
} from 'nestjs-warren';
import { Inbox } from '../../rabbitmq/test/support/inbox.js';
import { drain, publish, SUBJECTS, texts } from './support/subjects.js';

describe.each(SUBJECTS)('a channel to %s', (_name, use) => {
  const subject = use();
  let connection: DriverConnection;
  let channel: DriverChannel;
  beforeEach(async () => {
    connection = await subject.connect();
    channel = await connection.openChannel('confirm');
  });

  const fresh = () => connection.openChannel('confirm');
  const declare = (name: string, options: QueueOptions = {}, on = channel) =>
    on.declareQueue(name, new Queue(name, { type: 'classic', ...options }));
  const declareWithDlq = async (options: QueueOptions) => {
    await declare('dead');
    await declare('q', { deadLetterExchange: '', deadLetterRoutingKey: 'dead', ...options });
  };
  const fill = async (...bodies: string[]) => {
    for (const body of bodies) await publish(channel, '', 'q', body);
  };
  const consume = async (options: Parameters<DriverChannel['consume']>[1] = {}, queue = 'q') => {
    const [own, inbox] = [await fresh(), new Inbox<ReceivedMessage>()];
    await own.consume(queue, options, inbox.push as any);
    return { own, inbox };
  };
  const next = (queue: string) => subject.eventually(() => channel.get(queue));
  const depth = async (queue = 'q') => (await channel.checkQueue(queue)).messageCount;
  const missing = async (queue: string) =>
    (await fresh()).checkQueue(queue).then(
      () => false,
      () => true,
    );
  const refusal = (code: number, text: string) => ({ code, message: expect.stringContaining(text) });

  it('carries properties and headers as the wire does', async () => {
    await declare('q');
    const time = { '!': 'timestamp', value: 7 };
    const headers = {
      n: 1.5,
      bytes: Buffer.from('b'),
      deep: { list: [1, null] },
      gone: undefined,
      typed: { '!': 'long', value: 5 },
      time,
    };
    await publish(channel, '', 'q', 'a', { expiration: 60_000, messageId: 'm', headers });
    await fill('b');
    const [first, bare] = await drain(channel, 'q');
    expect(first).toMatchObject({ exchange: '', routingKey: 'q', redelivered: false, deliveryTag: 1 });
    expect(first!.properties).toEqual({
      expiration: '60000',
      messageId: 'm',
      headers: { ...headers, typed: 5 },
    });
    expect(Object.keys(first!.properties.headers!)).not.toContain('gone');
    expect(bare!.properties).toEqual({ headers: {} });
  });

  it('returns an unroutable message before it confirms it', async () => {
    const returns: unknown[] = [];
    channel.onReturn((message, ...reply) => returns.push([message.routingKey, ...reply]));
    expect(await publish(channel, 'amq.topic', 'nowhere', 'a')).toBe('ack');
    expect(returns).toEqual([['nowhere', 312, 'NO_ROUTE']]);
  });

  it('closes the channel over a bad publish', async () => {
    await channel.declareExchange(new FanoutExchange('inner', { internal: true }));
    expect(await publish(await fresh(), 'missing', '', 'a')).toBe('closed 404');
    expect(await publish(await fresh(), 'inner', '', 'a')).toBe('closed 403');
    expect(await publish(await fresh(), '', 'q', 'a', { userId: 'mallory' })).toBe('closed 406');
    expect(await publish(await fresh(), '', 'q', 'a', { replyTo: 'amq.rabbitmq.reply-to' })).toBe(
      'closed 406',
    );
  });

  it('refuses what is missing, differs or is locked, in the same words', async () => {
    await declare('q', { ttl: 5 });
    await declare('mine', { exclusive: true });
    await channel.declareExchange(new TopicExchange('x'));
    const other = await (await subject.connect()).openChannel('plain');
    await expect(other.checkQueue('mine')).rejects.toMatchObject(
      refusal(405, "exclusive access to locked queue 'mine'"),
    );
    expect(other.closed).toBe(true);
    await expect((await fresh()).get('nope')).rejects.toMatchObject(
      refusal(404, "NOT_FOUND - no queue 'nope' in vhost"),
    );
    await expect((await fresh()).bind(new Binding({ queue: 'q', exchange: 'nope' }))).rejects.toMatchObject(
      refusal(404, "no exchange 'nope'"),
    );
    await expect(declare('q', { ttl: 6 }, await fresh())).rejects.toMatchObject(
      refusal(406, "received '6' but current is '5'"),
    );
    await expect((await fresh()).declareExchange(new DirectExchange('x'))).rejects.toMatchObject(
      refusal(406, "inequivalent arg 'type' for exchange 'x'"),
    );
  });

  it('routes by CC and BCC, once to each queue, and hides BCC', async () => {
    for (const name of ['a', 'b', 'c']) await declare(name);
    await publish(channel, '', 'a', 'm', { headers: { CC: ['b', 'a'], BCC: ['c'] } });
    for (const name of ['a', 'b', 'c'])
      expect((await drain(channel, name)).map((it) => it.properties.headers)).toEqual([{ CC: ['b', 'a'] }]);
  });

  describe.each(['classic', 'quorum'] as const)('with a %s queue', (type) => {
    it('keeps to the prefetch, and acks cumulatively', async () => {
      await declare('q', { type });
      await fill('a', 'b', 'c', 'd', 'e');
      const { own, inbox } = await consume({ prefetch: 2 });
      await inbox.take(2);
      expect(await depth()).toBe(3);
      own.ack(2, true);
      expect(texts(await inbox.take(4))).toEqual(['a', 'b', 'c', 'd']);
      await own.close();
      await subject.eventually(async () => (await depth()) === 3);
      const rest = await drain(channel, 'q');
      expect(rest.map((it) => [`${it.body.toString()}`, it.redelivered])).toEqual([
        ['c', true],
        ['d', true],
        ['e', false],
      ]);
      expect(rest[0]!.properties.headers!['x-delivery-count']).toBe(type === 'quorum' ? 1 : undefined);
    });

    it('dead-letters a rejected message with its history', async () => {
      await declareWithDlq({ type });
      await publish(channel, '', 'q', 'a', { expiration: 60_000, headers: { own: 1 } });
      channel.reject((await next('q')).deliveryTag, false);
      const { routingKey, properties } = await next('dead');
      const summary = (which: string) => ({
        [`x-${which}-death-queue`]: 'q',
        [`x-${which}-death-reason`]: 'rejected',
        [`x-${which}-death-exchange`]: '',
      });
      expect([routingKey, properties.expiration]).toEqual(['dead', undefined]);
      expect(properties.headers).toMatchObject({
        own: 1,
        ...summary('first'),
        'x-death': [
          {
            count: 1,
            reason: 'rejected',
            queue: 'q',
            exchange: '',
            'routing-keys': ['q'],
            'original-expiration': '60000',
            time: { '!': 'timestamp', value: expect.any(Number) },
          },
        ],
      });
    });

    it('expires only the head of the queue', async () => {
      await declareWithDlq({ type });
      await fill('lasting');
      await publish(channel, '', 'q', 'brief', { expiration: 10 });
      await subject.pass(50);
      expect([await depth(), await depth('dead')]).toEqual([2, 0]);
      channel.ack((await next('q')).deliveryTag, false);
      expect((await next('dead')).properties.headers).toMatchObject({ 'x-first-death-reason': 'expired' });
    });

    it('pushes the oldest out with drop-head', async () => {
      await declareWithDlq({ type, maxLength: 2, overflow: 'drop-head' });
      await fill('a', 'b', 'c');
      expect(texts(await drain(channel, 'q'))).toEqual(['b', 'c']);
      expect((await next('dead')).properties.headers).toMatchObject({ 'x-first-death-reason': 'maxlen' });
    });

    it('nacks when it is full', async () => {
      await declare('q', { type, maxLength: 1 });
      expect(await publish(channel, '', 'q', 'a')).toBe('ack');
      // A quorum queue takes a few too many before it notices.
      await subject.eventually(async () => (await publish(channel, '', 'q', 'b')) === 'nack');
      expect(texts([await channel.get('q')])).toEqual(['a']);
    });

    it('feeds one consumer of a single-active queue, and then the next', async () => {
      await declare('q', { type, singleActiveConsumer: true });
      const [first, second] = [await consume({ prefetch: 5 }), await consume({ prefetch: 5 })];
      await fill('a', 'b');
      expect(texts(await first.inbox.take(2))).toEqual(['a', 'b']);
      expect(second.inbox.items).toEqual([]);
      await first.own.close();
      expect(texts(await second.inbox.take(2))).toEqual(['a', 'b']);
    });

    it('cancels its consumers when it is deleted', async () => {
      await declare('q', { type });
      const { inbox } = await consume();
      await channel.deleteQueue('q');
      expect(await inbox.take(1)).toEqual([undefined]);
    });
  });

  it('counts the laps of a message that is rejected again and again', async () => {
    await declare('wait', { ttl: 1, deadLetterExchange: '', deadLetterRoutingKey: 'q' });
    await declare('q', { deadLetterExchange: '', deadLetterRoutingKey: 'wait' });
    await fill('a');
    for (let lap = 0; lap < 2; lap++) channel.reject((await next('q')).deliveryTag, false);
    expect((await next('q')).properties.headers!['x-death']).toMatchObject([
      { queue: 'wait', reason: 'expired', count: 2 },
      { queue: 'q', reason: 'rejected', count: 2 },
    ]);
  });

  it('drops a message that would circle with no consumer in the loop', async () => {
    await channel.declareExchange(new FanoutExchange('back'));
    await declare('q', { ttl: 1, deadLetterExchange: 'back' });
    await declare('witness');
    for (const queue of ['q', 'witness']) await channel.bind(new Binding({ queue, exchange: 'back' }));
    await fill('a');
    await subject.eventually(() => depth('witness'));
    await subject.pass(100);
    expect([await depth(), await depth('witness')]).toEqual([0, 1]);
  });

  it('dead-letters a message that is past its delivery limit', async () => {
    await declareWithDlq({ type: 'quorum', deliveryLimit: 1 });
    await fill('a');
    for (let time = 0; time < 2; time++) channel.reject((await next('q')).deliveryTag, true);
    expect((await next('dead')).properties.headers).toMatchObject({
      'x-first-death-reason': 'delivery_limit',
    });
  });

  it('limits bytes, and dead-letters what it refuses with reject-publish-dlx', async () => {
    await declareWithDlq({ maxLengthBytes: 4, overflow: 'reject-publish-dlx' });
    expect([await publish(channel, '', 'q', 'abc'), await publish(channel, '', 'q', 'de')]).toEqual([
      'ack',
      'nack',
    ]);
    expect(texts([await next('dead')])).toEqual(['de']);
  });

  it('delivers with a TTL of 0 only to a consumer that is there', async () => {
    await declareWithDlq({ ttl: 0 });
    await fill('missed');
    channel.ack((await next('dead')).deliveryTag, false);
    const { inbox } = await consume({ prefetch: 1 });
    await fill('caught');
    expect(texts(await inbox.take(1))).toEqual(['caught']);
  });

  it('serves higher priorities first, up to the maximum', async () => {
    await declare('q', { maxPriority: 3 });
    for (const priority of [undefined, 3, 1, 9, 0])
      await publish(channel, '', 'q', `${priority}`, { priority });
    expect(texts(await drain(channel, 'q'))).toEqual(['3', '9', '1', 'undefined', '0']);
  });

  it('takes turns among consumers, and prefers a higher priority while that has room', async () => {
    await declare('q');
    const [a, b, keen] = [
      await consume({ prefetch: 5 }),
      await consume({ prefetch: 5 }),
      await consume({ prefetch: 1, priority: 1 }),
    ];
    await fill('1', '2', '3', '4', '5');
    expect([await keen.inbox.take(1), await a.inbox.take(2), await b.inbox.take(2)].map(texts)).toEqual([
      ['1'],
      ['2', '4'],
      ['3', '5'],
    ]);
  });

  it('refuses a rival of an exclusive consumer', async () => {
    await declare('q');
    await consume({ exclusive: true });
    await expect(consume()).rejects.toMatchObject(refusal(403, 'in exclusive use'));
  });

  it('closes the channel over a second ack', async () => {
    await declare('q');
    await fill('a');
    const closed = new Promise((resolve) => channel.onClose(resolve));
    const { deliveryTag } = await next('q');
    channel.ack(deliveryTag, false);
    channel.ack(deliveryTag, false);
    expect(await closed).toMatchObject(refusal(406, 'unknown delivery tag 1'));
  });

  it('deletes temporary queues and exchanges when their use ends', async () => {
    const other = await subject.connect();
    await declare('mine', { exclusive: true }, await other.openChannel('plain'));
    await declare('brief', { expires: 100 });
    await declare('q', { autoDelete: true });
    await channel.declareExchange(new FanoutExchange('x', { autoDelete: true }));
    await channel.bind(new Binding({ queue: 'q', exchange: 'x' }));
    await (await consume()).own.cancel();
    await other.close();
    // Asking about "brief" renews it, so each look follows a pause that is longer than its life.
    await subject.eventually(async () => (await subject.pass(200), missing('brief')));
    await subject.eventually(async () => (await missing('q')) && missing('mine'));
    expect(await publish(channel, 'x', '', 'a')).toBe('closed 404');
  });

  it('purges what waits and not what is held', async () => {
    await declare('q');
    await fill('a', 'b', 'c');
    const held = await next('q');
    expect(await channel.purgeQueue('q')).toBe(2);
    channel.reject(held.deliveryTag, true);
    expect(await channel.deleteQueue('q')).toBe(1);
    expect(await channel.deleteQueue('q')).toBe(0);
  });
});
