import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { z } from 'zod';
import {
  FanoutExchange,
  MemoryIdempotencyStore,
  Queue,
  RABBIT_INSTRUMENTATION,
  RabbitListener,
  SendTo,
  type Message,
  type MessageContext,
} from 'nestjs-warren';
import { until } from '#servers';
import { proxyFor } from './support/faults.js';
import { quickRetry, useHarness } from './support/harness.js';
import { gate, Inbox } from './support/inbox.js';
import { codeOf, numbers } from './support/values.js';

const h = useHarness();
const listener = { id: 'rpc', queues: new Queue('rpc') };

it('gives each of many callers its own reply', async () => {
  const { template, registry } = await h.boot();
  await registry.register(listener, async (n: number) => (n % 2 && (await new Promise(setImmediate)), n * 2));

  const replies = await Promise.all(numbers(3000).map((n) => template.convertSendAndReceive('', 'rpc', n)));

  expect(replies).toEqual(numbers(3000).map((n) => n * 2));
});

it('carries any result, and null for none', async () => {
  const results = [undefined, null, false, 0, '', 'text', Buffer.from([1]), { a: [1] }];
  const { template, registry } = await h.boot();
  await registry.register(listener, (index: number) => results[index]);

  const replies = await Promise.all(
    results.map((_, index) => template.convertSendAndReceive('', 'rpc', index)),
  );

  expect(replies).toEqual([null, ...results.slice(1)]);
});

it('tells the caller of a result that is over the size limit', async () => {
  const { template, registry } = await h.boot([], { template: { maxMessageBytes: 1000 } });
  await registry.register({ ...listener, retry: false }, () => 'x'.repeat(1001));

  await expect(template.convertSendAndReceive('', 'rpc', 1)).rejects.toMatchObject({
    code: 'REMOTE_ERROR',
    message: expect.stringContaining('maxMessageBytes is 1000'),
  });
});

it('converts and validates the reply', async () => {
  class Quote {}
  const { template, registry } = await h.boot();
  await registry.register(listener, () => ({ price: 'free' }));

  expect(await template.convertSendAndReceive('', 'rpc', 1, { reply: { type: Quote } })).toBeInstanceOf(
    Quote,
  );
  await expect(
    template.convertSendAndReceive('', 'rpc', 1, { reply: { schema: z.object({ price: z.number() }) } }),
  ).rejects.toMatchObject({
    code: 'INVALID_MESSAGE',
  });
});

it.each([
  ['without retry, though listenerDefaults has one', {}, 1],
  ['after the retries that the listener itself sets', { retry: quickRetry().build() }, 3],
])('rejects the caller of a failing handler %s, and parks nothing', async (_, options, expected) => {
  let calls = 0;
  const { app, template, registry } = await h.boot([], { listenerDefaults: { retry: quickRetry().build() } });
  await registry.register({ ...listener, ...options }, function secretName() {
    calls++;
    throw new Error('no such account');
  });

  const error: any = await template.convertSendAndReceive('', 'rpc', 1).catch((it) => it);

  expect(error).toMatchObject({
    code: 'REMOTE_ERROR',
    message: 'The handler behind queue "rpc" failed: no such account',
  });
  expect(error.stack).not.toContain('secretName');
  await app.close();
  expect([calls, await h.depth('rpc'), await h.depth('rpc.dlq')]).toEqual([expected, 0, 0]);
});

it('tells the caller when the result cannot be sent', async () => {
  const { template, registry } = await h.boot();
  await registry.register(listener, () => NaN);

  await expect(template.convertSendAndReceive('', 'rpc', 1)).rejects.toThrow('cannot be written as JSON');
});

it('rejects a request that leads nowhere at once, and harms none that waits', async () => {
  const [entered, hold] = [new Inbox(), gate()];
  const { template, registry } = await h.boot([], { template: { timeout: 600_000 } });
  await registry.register(listener, async (n) => (entered.push(n), await hold.opened, n));
  const waiting = Promise.all([1, 2].map((n) => template.convertSendAndReceive('', 'rpc', n)));
  await entered.take(2);

  expect(await codeOf(template.convertSendAndReceive('', 'nowhere', 1))).toBe('UNROUTABLE');
  expect(await codeOf(template.convertSendAndReceive('missing', '', 1))).toBe('EXCHANGE_NOT_FOUND');

  hold.open();
  expect(await waiting).toEqual([1, 2]);
});

it('times out, drops the late reply, and does not work on a request that expired in the prefetch', async () => {
  const [entered, hold] = [new Inbox(), gate()];
  const { template, registry } = await h.boot();
  await registry.register(
    { ...listener, concurrency: 1 },
    async (it) => (entered.push(it), it === 'slow' && (await hold.opened), it),
  );
  await template.convertSendAndReceive('', 'rpc', 'warm');
  const stop = new AbortController();
  const slow = codeOf(template.convertSendAndReceive('', 'rpc', 'slow', { signal: stop.signal }));
  await entered.take(2);

  expect(await codeOf(template.convertSendAndReceive('', 'rpc', 'expired', { timeout: 300 }))).toBe(
    'REPLY_TIMEOUT',
  );
  stop.abort();
  expect(await slow).toBe('ABORTED');
  await h.depth('rpc');
  hold.open();

  expect(await template.convertSendAndReceive('', 'rpc', 'fresh')).toBe('fresh');
  expect(entered.items).toEqual(['warm', 'slow', 'fresh']);
});

it("tells a caller that still waits that its deadline has passed by the listener's clock", async () => {
  const ids = new Inbox();
  const { registry } = await h.boot();
  await registry.register(listener, (n: number, { properties }) => (ids.push(properties.messageId), n * 2));
  // As on a host whose clock is a minute behind.
  const postProcessMessage = ({ body, properties }: Message) => {
    const deadline = properties.headers?.['x-warren-deadline'] as number | undefined;
    const headers = { ...properties.headers, 'x-warren-deadline': deadline && deadline - 60_000 };
    return { body, properties: { ...properties, headers } };
  };
  const { template } = await h.boot([], { template: { beforeSendPostProcessors: [{ postProcessMessage }] } });

  await expect(template.convertSendAndReceive('', 'rpc', 21)).rejects.toMatchObject({
    code: 'REPLY_TIMEOUT',
    message: expect.stringContaining("Synchronize the hosts' clocks"),
  });
  expect(ids.items).toEqual([]);
});

it("answers another client's request with an expiration of 0 after it has waited in the prefetch", async () => {
  const hold = gate();
  const { registry } = await h.boot([new Queue('replies')]);
  const queues = new Queue('rpc', { type: 'classic' });
  await registry.register({ ...listener, queues, concurrency: 1 }, (it) => hold.opened.then(() => it));
  await h.publish('', 'rpc', '1');
  await h.publish('', 'rpc', '2', { replyTo: 'replies', expiration: 0 });
  const arrivedBy = Date.now() + 20;
  await until(() => Date.now() > arrivedBy);

  hold.open();

  expect(String((await h.take('replies')).content)).toBe('2');
});

it('fails a waiting request when its connection is lost, and serves the next', async () => {
  const entered = new Inbox();
  const proxy = await proxyFor(h);
  const { registry } = await h.boot([], { shutdownTimeout: 0 });
  await registry.register(listener, (it) => (entered.push(it), it === 'lost' ? new Promise(() => {}) : it));
  const { template } = await h.boot([], { urls: proxy.url, template: { timeout: 600_000 } });
  const confirms = new Inbox();
  template.setConfirmCallback(confirms.push);
  const lost = codeOf(template.convertSendAndReceive('', 'rpc', 'lost'));
  await confirms.take(1);

  proxy.cut();

  expect(await lost).toBe('CONNECTION_FAILED');
  expect(await template.convertSendAndReceive('', 'rpc', 'next')).toBe('next');
});

describe('@SendTo', () => {
  const exchange = new FanoutExchange('all');

  it('sends the result with an id that is the same for a duplicate and differs between queues', async () => {
    @Injectable()
    class Listener {
      @RabbitListener({ bindings: [new Queue('a'), new Queue('b')].map((queue) => ({ queue, exchange })) })
      @SendTo('', 'results')
      handle(n: number, { queue }: MessageContext) {
        return n === 0 ? undefined : queue;
      }
    }
    const { app, template } = await h.boot([Listener, new Queue('results')]);

    await template.convertAndSend('all', '', 0);
    for (const _ of numbers(2)) await template.convertAndSend('all', '', 1, { messageId: 'm' });

    const results = [];
    for (const _ of numbers(4)) results.push(await h.take('results'));
    expect(new Set(results.map(({ properties }) => properties.messageId)).size).toBe(2);
    expect(
      new Set(results.map(({ properties, content }) => `${properties.messageId}${content.toString()}`)).size,
    ).toBe(2);
    expect(await template.convertSendAndReceive('', 'a', 1)).toBe('a');
    await app.close();
    expect(await h.depth('results')).toBe(0);
  });

  it('does not ack until the result is routed, and an idempotent handler is not run again for that', async () => {
    let calls = 0;
    @Injectable()
    class Listener {
      @RabbitListener({ queues: new Queue('work'), idempotent: true, retry: quickRetry().build() })
      @SendTo('results')
      handle() {
        return { call: ++calls };
      }
    }
    const { template, admin } = await h.boot([Listener], { idempotencyStore: new MemoryIdempotencyStore() });

    await template.convertAndSend('', 'work', 1, { messageId: 'm' });
    expect((await h.take('work.dlq')).properties.headers!['x-exception-message']).toContain(
      'reached no queue',
    );
    await admin.declareQueue(new Queue('results'));
    await template.convertAndSend('', 'work', 1, { messageId: 'm' });

    expect((await h.take('results')).content.toString()).toBe('{"call":1}');
    await until(async () => (await h.depth('work')) === 0);
  });
});

it('ignores what instrumentation returns when a reply has been sent', async () => {
  const ended: unknown[] = [];
  const instrumentation = {
    send: () => (error: unknown) => ended.push(error),
    attempt: (_: unknown, run: () => unknown) => run(),
  };
  const { template, registry } = await h.boot([
    { provide: RABBIT_INSTRUMENTATION, useValue: instrumentation },
  ]);
  await registry.register({ id: 'echo', queues: new Queue('echo') }, (n: number) => n);

  for (const n of [1, 2, 3, 4, 5]) await template.convertSendAndReceive('', 'echo', n);
  await registry.stop('echo');

  expect(ended).toHaveLength(10);
  expect(h.logs.items.filter((line) => line.includes('failed'))).toEqual([]);
});
