import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import {
  Queue,
  RabbitHandler,
  RabbitListener,
  SendTo,
  TopicExchange,
  type MessageContext,
} from 'nestjs-warren';
import { until } from '#servers';
import { quickRetry, useHarness } from './support/harness.js';
import { Inbox } from './support/inbox.js';

const h = useHarness();
const bindings = { queue: new Queue('work'), exchange: new TopicExchange('events'), key: '#' };

it('picks a handler by type, by key or as the default, from one consumer', async () => {
  const inbox = new Inbox();
  @Injectable()
  @RabbitListener({ bindings, concurrency: 1 })
  class Listener {
    @RabbitHandler({ isDefault: true })
    rest() {
      inbox.push('default');
    }

    @RabbitHandler({ key: 'order.*' })
    pattern() {
      inbox.push('pattern');
    }

    @RabbitHandler({ key: 'order.paid' })
    exact() {
      inbox.push('exact');
    }

    @RabbitHandler({ type: ['Refund', 'com.acme.Refund'] })
    refund() {
      inbox.push('type');
    }
  }
  const { template, admin, registry } = await h.boot([Listener]);

  await template.convertAndSend('events', 'order.paid', {});
  await template.convertAndSend('events', 'order.placed', {});
  await template.convertAndSend('events', 'order.paid', {}, { type: 'Refund' });
  await template.convertAndSend('events', 'x', {}, { headers: { __TypeId__: 'com.acme.Refund' } });
  await template.convertAndSend('events', 'x', {}, { type: 'Other' });

  expect(await inbox.take(5)).toEqual(['exact', 'pattern', 'type', 'type', 'default']);
  expect(registry.list()).toMatchObject([{ id: 'Listener:work' }]);
  await until(async () => (await admin.getQueueInfo('work'))!.consumerCount === 1);
});

it("retries into the same handler, sends to that handler's address, and parks what matches none", async () => {
  @Injectable()
  @RabbitListener({ bindings, retry: quickRetry().build() })
  class Listener {
    @RabbitHandler({ key: 'order.*' })
    @SendTo('results')
    order(_: unknown, { attempt }: MessageContext) {
      if (attempt === 1) throw new Error('once');
      return attempt;
    }
  }
  const { template } = await h.boot([Listener, new Queue('results')]);

  await template.convertAndSend('events', 'order.paid', {});
  await template.convertAndSend('events', 'user.left', {});

  expect((await h.take('results')).content.toString()).toBe('2');
  expect((await h.take('work.dlq')).properties.headers).toMatchObject({
    'retry-count': 1,
    'x-exception-message': expect.stringContaining('No @RabbitHandler of Listener matches'),
  });
});

it.each([
  [[], true, 'has no @RabbitHandler method'],
  [[{}], true, 'needs a type, a key or isDefault'],
  [[{ kind: 'a' }], true, 'Unrecognized key: "kind"'],
  [[{ type: 'a' }, { type: ['b', 'a'] }], true, 'handle the same messages'],
  [[{ isDefault: true }, { isDefault: true }], true, 'handle the same messages'],
  [[{ type: 'a' }], false, 'its class has no @RabbitListener'],
])('fails the boot for the handlers %j', async (handlers, listens, text) => {
  class Listener {
    a() {}
    b() {}
  }
  handlers.forEach((options, index) => RabbitHandler(options as never)(Listener.prototype, 'ab'[index]!, {}));
  if (listens) RabbitListener({ bindings })(Listener);

  await expect(h.boot([Listener])).rejects.toThrow(text);
});

it('refuses to be used as a standard decorator, which would be ignored', () => {
  expect(() => RabbitListener({ bindings })(() => {}, { kind: 'method' } as never, {})).toThrow(
    'experimentalDecorators',
  );
});
