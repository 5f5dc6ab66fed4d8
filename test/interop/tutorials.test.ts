import { beforeAll, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import {
  AnonymousQueue,
  DirectExchange,
  FanoutExchange,
  Queue,
  RabbitListener,
  TopicExchange,
  type ListenerOptions,
  type MessageContext,
} from 'nestjs-warren';
import { useHarness } from '../../packages/rabbitmq/test/support/harness.js';
import { gate, Inbox } from '../../packages/rabbitmq/test/support/inbox.js';
import { findPython, Pika } from './support/pika.js';

const h = useHarness();
let pika: Pika;

// The first run may have to install Python.
beforeAll(async () => void (pika = new Pika(await findPython(), h)), 300_000);

/** An app with one listener that takes text. */
async function listen(options: ListenerOptions, work?: () => unknown) {
  const inbox = new Inbox<string>();
  @Injectable()
  class Receiver {
    @RabbitListener({ id: 'receiver', ...options })
    receive(text: string, { routingKey }: MessageContext) {
      inbox.push(`${routingKey}: ${text}`);
      return work?.();
    }
  }
  return { inbox, ...(await h.boot([Receiver])) };
}

const lines = (reports: any[]) => reports.map(({ key, text }) => `${key}: ${text}`);
/** A queue that pika can declare after us. */
const shared = (name: string) => new Queue(name, { noDefaultArguments: true });
/** As the tutorials declare their exchanges. */
const transient = { durable: false };

it('hello: text goes through named queues that Python declared first, each way', async () => {
  const received = await pika.start('receive', 'to-python');
  await pika.run('send', '', 'to-nest', 'Grüße, 世界!');

  const { inbox, template, admin } = await listen({ queues: new Queue('to-nest') });
  await admin.declare(new Queue('to-python'));
  await template.convertAndSend('', 'to-python', 'Grüße, 世界!');
  await pika.run('send', '', 'to-nest', 'again');

  expect(await inbox.take(2)).toEqual(['to-nest: Grüße, 世界!', 'to-nest: again']);
  expect(await received()).toEqual([{ key: 'to-python', text: 'Grüße, 世界!', persistent: true }]);
});

it('hello: text goes through named queues that Nest declared first, each way', async () => {
  const { inbox, template, admin } = await listen({ queues: shared('to-nest') });
  await admin.declare(shared('to-python'));
  await template.convertAndSend('', 'to-python', 'from Nest');

  const received = await pika.start('receive', 'to-python');
  await pika.run('send', '', 'to-nest', 'from Python');

  expect(await inbox.take(1)).toEqual(['to-nest: from Python']);
  expect(lines(await received())).toEqual(['to-python: from Nest']);
});

it('hello: Python cannot declare a queue that Nest created with its default arguments', async () => {
  await listen({ queues: new Queue('to-nest') });

  await expect(pika.run('send', '', 'to-nest', 'text')).rejects.toThrow(
    "inequivalent arg 'x-delivery-limit'",
  );
});

it("work queue: a busy worker gets no more tasks, and a dead worker's task goes to another", async () => {
  const busy = gate();
  const options = { queues: shared('tasks'), concurrency: 1, prefetch: 1, autoStartup: false };
  const { inbox, template, registry } = await listen(options, () => busy.opened);
  h.defer(busy.open);

  await pika.run('send', '', 'tasks', 'first');
  expect(lines(await pika.run('die_holding_one', 'tasks'))).toEqual(['tasks: first']);
  await registry.start('receiver');
  expect(await inbox.take(1)).toEqual(['tasks: first']);

  const done = await pika.start('receive', 'tasks');
  await template.convertAndSendAll('', 'tasks', ['a', 'b', 'c']);
  expect(lines(await done(3))).toEqual(['tasks: a', 'tasks: b', 'tasks: c']);
  expect(inbox.items).toHaveLength(1);
});

it('publish and subscribe: each subscriber gets what either side publishes', async () => {
  const received = await pika.start('subscribe', 'logs', 'fanout', '');
  const { inbox, template } = await listen({
    bindings: { queue: new AnonymousQueue(), exchange: new FanoutExchange('logs', transient) },
  });

  await pika.run('send', 'logs', '', 'from Python');
  await template.convertAndSend('logs', '', 'from Nest');

  expect(await inbox.take(2)).toEqual([': from Python', ': from Nest']);
  expect(lines(await received(2))).toEqual([': from Python', ': from Nest']);
});

it('routing: each subscriber gets the keys that it is bound with', async () => {
  const received = await pika.start('subscribe', 'logs', 'direct', 'info', 'error');
  const { inbox, template } = await listen({
    bindings: {
      queue: new AnonymousQueue(),
      exchange: new DirectExchange('logs', transient),
      key: ['warning', 'error'],
    },
  });

  await pika.run('send', 'logs', 'info', 'py', 'warning', 'py', 'error', 'py');
  for (const key of ['info', 'warning', 'error']) await template.convertAndSend('logs', key, 'nest');

  expect(await inbox.take(4)).toEqual(['warning: py', 'error: py', 'warning: nest', 'error: nest']);
  expect(lines(await received(4))).toEqual(['info: py', 'error: py', 'info: nest', 'error: nest']);
});

it('topics: each subscriber gets the keys that match its pattern', async () => {
  const received = await pika.start('subscribe', 'logs', 'topic', 'disk.#');
  const { inbox, template } = await listen({
    bindings: { queue: new AnonymousQueue(), exchange: new TopicExchange('logs', transient), key: '*.full' },
  });

  await pika.run('send', 'logs', 'disk.a.full', 'py', 'memory.full', 'py');
  for (const key of ['memory.full', 'disk', 'disk.full']) await template.convertAndSend('logs', key, 'nest');

  expect(await inbox.take(3)).toEqual(['memory.full: py', 'memory.full: nest', 'disk.full: nest']);
  expect(lines(await received(3))).toEqual(['disk.a.full: py', 'disk: nest', 'disk.full: nest']);
});

it('RPC: a caller that sends bare text gets bare text', async () => {
  await listen({ queues: new Queue('greetings') }, () => 'Hello');

  expect(await pika.run('call', 'greetings', 'Hi')).toEqual([{ asked: 'Hi', text: 'Hello' }]);
});

it('RPC: each side calls the other, and gets the answer to each of its calls', async () => {
  @Injectable()
  class Cubes {
    @RabbitListener({ queues: new Queue('cubes') })
    cube(n: number) {
      if (n < 0) throw new Error('too small');
      return n ** 3;
    }
  }
  await pika.start('serve_squares', 'squares');
  const { template } = await h.boot([Cubes, new Queue('squares')]);

  const squares = [2, 0, 12].map((n) => template.convertSendAndReceive('', 'squares', n));
  expect(await Promise.all(squares)).toEqual([4, 0, 144]);

  const cubes = await pika.run('call', 'cubes', '2', '0', '-1');
  expect(Object.fromEntries(cubes.map(({ asked, text }) => [asked, text]))).toEqual({
    '2': '8',
    '0': '0',
    '-1': '{"status":"error","message":"too small"}',
  });
});
