import { describe, expect, it } from '@jest/globals';
import { IsInt } from 'class-validator';
import {
  AnonymousQueue,
  Binding,
  DirectExchange,
  FanoutExchange,
  Queue,
  RabbitListener,
  RejectAndDontRequeueRecoverer,
  SendTo,
  TopicExchange,
  type MessageContext,
  type RabbitTemplate,
} from 'nestjs-warren';
import { quickRetry } from '../../rabbitmq/test/support/harness.js';
import { Inbox } from '../../rabbitmq/test/support/inbox.js';
import { SUBJECTS } from './support/subjects.js';

describe.each(SUBJECTS)('an app on %s', (_name, use) => {
  const subject = use();
  const orders = new TopicExchange('orders');
  const bindings = { queue: new Queue('work'), exchange: orders, key: 'order.*' };
  const take = (template: RabbitTemplate, queue: string) =>
    subject.eventually(async () => {
      let taken: (MessageContext & { payload: unknown }) | undefined;
      await template.receiveAndConvert(queue, (payload, context) => (taken = { ...context, payload }));
      return taken;
    });

  it.each(['stateful', 'stateless'] as const)('retries (%s) and then parks', async (mode) => {
    const { template, registry } = await subject.boot();
    const calls: unknown[] = [];
    await registry.register(
      { id: 'l', bindings, retry: quickRetry(mode).build() },
      (_, { attempt, exchange, routingKey }: MessageContext) => {
        calls.push([attempt, exchange, routingKey]);
        throw new Error('declined');
      },
    );
    await template.convertAndSend('orders', 'order.placed', { id: 1 });
    expect(await take(template, 'work.dlq')).toMatchObject({
      payload: { id: 1 },
      routingKey: 'order.placed',
      headers: { 'x-exception-message': 'declined', 'retry-count': 3, 'x-warren-queue': 'work' },
    });
    expect(calls).toEqual([1, 2, 3].map((attempt) => [attempt, 'orders', 'order.placed']));
  });

  it('leaves a rejected message to the dead-letter exchange', async () => {
    const dlx = new DirectExchange('dlx');
    const { template, registry } = await subject.boot([
      new Binding({ queue: new Queue('dead'), exchange: dlx, key: 'order.placed' }),
    ]);
    const queue = new Queue('work', { deadLetterExchange: dlx });
    const retry = quickRetry().recoverer(new RejectAndDontRequeueRecoverer()).build();
    await registry.register({ id: 'l', bindings: { ...bindings, queue }, retry }, () =>
      Promise.reject(new Error('no')),
    );
    await template.convertAndSend('orders', 'order.placed', 1);
    expect(await take(template, 'dead')).toMatchObject({
      exchange: 'orders',
      headers: { 'x-death': [{ queue: 'work', reason: 'rejected' }, { queue: 'work.retry.20' }] },
    });
  });

  it('validates, and sends results on', async () => {
    class Order {
      @IsInt() count!: number;
    }
    class Listener {
      @RabbitListener({ bindings })
      @SendTo('results')
      handle(order: Order) {
        return { double: order.count * 2 };
      }
    }
    const { template } = await subject.boot([Listener, new Queue('results')]);
    await template.convertAndSendAll('orders', 'order.placed', [{ count: 'x' }, { count: 2 }], { pack: 2 });
    expect((await take(template, 'results')).payload).toEqual({ double: 4 });
    expect(await take(template, 'work.dlq')).toMatchObject({
      payload: { count: 'x' },
      headers: { 'retry-count': 1 },
    });
  });

  it('fails sends with the same errors', async () => {
    const { template } = await subject.boot([orders, new Queue('full', { type: 'classic', maxLength: 0 })]);
    const codeOf = (exchange: string, key: string) =>
      template.convertAndSend(exchange, key, 1).catch((it) => it.code);
    expect(await Promise.all([codeOf('orders', 'k'), codeOf('nope', 'k'), codeOf('', 'full')])).toEqual([
      'UNROUTABLE',
      'EXCHANGE_NOT_FOUND',
      'NACKED',
    ]);
  });

  it('explains a mismatch and a misspelt name alike', async () => {
    await subject.boot([new Queue('old', { type: 'classic' })]);
    await expect(subject.boot([new Queue('old', { type: 'classic', ttl: 5 })])).rejects.toThrow(
      /Queue "old" exists with x-message-ttl = none, but .* declares x-message-ttl = 5\./,
    );
    await expect(subject.boot([new Queue('old')])).rejects.toMatchObject({ code: 'TOPOLOGY_MISMATCH' });
    const { registry } = await subject.boot();
    await expect(registry.register({ id: 'l', queues: 'odl' }, () => {})).rejects.toThrow(
      "the broker has no queue 'odl'",
    );
  });

  it('answers requests, through a retry too, and passes on a failure', async () => {
    const { template, registry } = await subject.boot();
    await registry.register(
      { id: 'l', bindings, retry: quickRetry().build() },
      (n: number, { attempt }: MessageContext) => {
        if (n < 0 || attempt === 1) throw new Error('not now');
        return n + 1;
      },
    );
    const ask = (n: number) => template.convertSendAndReceive('orders', 'order.asked', n);
    expect(await Promise.all([1, 2, 3].map(ask))).toEqual([2, 3, 4]);
    await expect(ask(-1)).rejects.toMatchObject({ code: 'REMOTE_ERROR' });
  });

  it('delivers delayed messages in the order of their times', async () => {
    const { template } = await subject.boot([new Queue('q')]);
    await Promise.all([1500, 0].map((delay) => template.convertAndSend('', 'q', delay, { delay })));
    expect([(await take(template, 'q')).payload, (await take(template, 'q')).payload]).toEqual([0, 1500]);
  });

  it('gathers batches by size and by time', async () => {
    const { template, registry } = await subject.boot([bindings.queue]);
    const batches: number[][] = [];
    await template.convertAndSendAll('', 'work', [1, 2, 3, 4]);
    await registry.register(
      { id: 'l', queues: 'work', batch: { size: 3, timeout: 1000 } },
      (it: number[]) => void batches.push(it),
    );
    await subject.eventually(() => batches.length === 2);
    expect(batches).toEqual([[1, 2, 3], [4]]);
  });

  it('gives each app its own anonymous queue, and one of them a single-active queue', async () => {
    const [news, turns] = [new AnonymousQueue(), new Queue('turns', { singleActiveConsumer: true })];
    const seen = new Inbox<string>();
    const start = async (name: string) => {
      const app = await subject.boot();
      await app.registry.register(
        { id: 'news', bindings: { queue: news, exchange: new FanoutExchange('news') } },
        () => seen.push(`${name} news`),
      );
      await app.registry.register({ id: 'turns', queues: turns }, () => seen.push(`${name} turn`));
      return app;
    };
    const [a, b] = [await start('a'), await start('b')];
    expect(b.registry.get('turns')?.state).toBe('standing-by');
    await b.template.convertAndSend('news', '', 1);
    await b.template.convertAndSend('', 'turns', 1);
    expect((await seen.take(3)).sort()).toEqual(['a news', 'a turn', 'b news']);
    await a.app.close();
    await b.template.convertAndSend('', 'turns', 2);
    expect((await seen.take(4))[3]).toBe('b turn');
  });
});
