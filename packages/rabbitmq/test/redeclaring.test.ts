import { expect, it, jest } from '@jest/globals';
import { BindingBuilder, Queue, TopicExchange } from 'nestjs-warren';
import { until } from '#servers';
import { AmqplibChannel } from '../src/connection/amqplib-channel.js';
import { proxyFor } from './support/faults.js';
import { useHarness } from './support/harness.js';
import { gate, Inbox } from './support/inbox.js';

const h = useHarness();
const events = new TopicExchange('events');
const original = Reflect.get(AmqplibChannel.prototype, 'declareQueue');
const [stuck, fine] = [new Queue('stuck'), new Queue('fine')];

it('holds up only what needs a declaration that is not answered after a reconnect', async () => {
  const [inbox, asked, answer] = [new Inbox(), new Inbox(), gate()];
  const proxy = await proxyFor(h);
  const bindings = [stuck, fine].map((queue) => BindingBuilder.bind(queue).to(events).with(queue.name));
  const { template, registry, health } = await h.boot(bindings, { urls: proxy.url });
  await registry.register({ id: 'fine', queues: fine }, inbox.push);
  // As on a broker that has lost its definitions: a send that did not wait would be returned.
  await (await h.raw()).deleteExchange('events');

  const declareQueue = jest.spyOn(AmqplibChannel.prototype, 'declareQueue');
  declareQueue.mockImplementation(async function (this: AmqplibChannel, name, queue) {
    if (name === 'stuck') await (asked.push(name), answer.opened);
    return original.call(this, name, queue);
  });
  h.defer(() => (answer.open(), declareQueue.mockRestore()));
  proxy.cut();
  await asked.take(1);

  await template.convertAndSend('events', 'fine', 1);
  const waiting = template.convertAndSend('events', 'stuck', 2);
  await template.convertAndSend('', 'fine', 3);
  expect(await inbox.take(2)).toEqual([1, 3]);
  expect((await health.report()).problems).toEqual(['Queue "stuck" is still being declared.']);

  answer.open();
  await waiting;
  expect(await h.depth('stuck')).toBe(1);
  await until(async () => (await health.report()).status === 'up');
});
