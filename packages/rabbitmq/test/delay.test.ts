import { expect, it } from '@jest/globals';
import { BindingBuilder, Queue, TopicExchange, type MessageContext } from 'nestjs-warren';
import { until } from '#servers';
import { proxyFor } from './support/faults.js';
import { useHarness } from './support/harness.js';
import { Inbox } from './support/inbox.js';
import { numbers } from './support/values.js';

const h = useHarness();
const route = BindingBuilder.bind(new Queue('work')).to(new TopicExchange('orders')).with('order.*');
const DAY = 86_400_000;
const own = () => `warren.delay.@${new URL(h.url).username}`;

it('is never early, and a long wait holds up no short one', async () => {
  const arrivals = new Inbox();
  const { template, registry } = await h.boot([route]);
  await registry.register({ id: 'work', queues: 'work' }, ({ due }: any) => arrivals.push(Date.now() - due));

  for (const delay of [30 * DAY, 600_000, 1500, 700, 256, 255.5, 128, 127, 30, 1, 0]) {
    await template.convertAndSend('orders', 'order.due', { due: Date.now() + delay }, { delay });
  }

  expect(Math.min(...(await arrivals.take(9)))).toBeGreaterThanOrEqual(0);
  expect([await h.depth(`${own()}.${2 ** 31}`), await h.depth(`${own()}.${2 ** 19}`)]).toEqual([1, 1]);
});

it('arrives through its own exchange and key, with its own properties and nothing of ours', async () => {
  const { template } = await h.boot([route]);
  const properties = {
    messageId: 'm',
    replyTo: 'elsewhere',
    priority: 2,
    type: 'T',
    headers: { tenant: 't' },
  };

  await template.convertAndSend('orders', 'order.due', 'body', {
    ...properties,
    expiration: 60_000,
    delay: 400,
  });

  const message = await h.take('work');
  expect(message).toMatchObject({
    content: Buffer.from('body'),
    fields: { exchange: 'orders', routingKey: 'order.due' },
    properties: { ...properties, expiration: '60000', contentType: 'text/plain', deliveryMode: 2 },
  });
  expect(Object.keys(message.properties.headers!).filter((name) => name !== 'x-delivery-count')).toEqual([
    'tenant',
  ]);
});

it('survives a restart into a process that delays nothing itself, packs too', async () => {
  const inbox = new Inbox();
  const first = await h.boot([route]);
  await first.template.convertAndSendAll('orders', 'order.due', [1, 2], { delay: 1500, pack: 2 });
  await first.app.close();

  const { registry } = await h.boot();
  await registry.register({ id: 'work', queues: 'work' }, (n, { routingKey }: MessageContext) =>
    inbox.push([n, routingKey]),
  );

  expect(await inbox.take(2)).toEqual([
    [1, 'order.due'],
    [2, 'order.due'],
  ]);
});

it('needs one queue for each power of two, however many different delays there are', async () => {
  const { template } = await h.boot([route]);

  await Promise.all(
    numbers(300).map((n) =>
      template.convertAndSend('orders', 'order.due', n, { delay: 2 ** 20 + n * 10_000 }),
    ),
  );

  const queues = await h.vhost.management.get<{ name: string }[]>(`queues/${h.vhost.name}`);
  expect(queues.map(({ name }) => name).filter((name) => /\d$/.test(name))).toEqual([
    `${own()}.${2 ** 20}`,
    `${own()}.${2 ** 21}`,
  ]);
});

it.each(['reached no queue', 'does not exist'])('parks a message whose address by then %s', async (cause) => {
  const { template, admin } = await h.boot([route]);

  await template.convertAndSend('orders', 'nowhere', 'body', { delay: 1000 });
  if (cause === 'does not exist') await admin.deleteExchange('orders');

  const { content, properties } = await h.take(`${own()}.dlq`);
  expect([content.toString(), properties.headers!['x-exception-message']]).toEqual([
    'body',
    expect.stringContaining(cause),
  ]);
});

it.each([-1, 30 * DAY + 1, NaN, 'soon'])('refuses the delay %s', async (delay) => {
  const { template } = await h.boot([route]);

  await expect(template.convertAndSend('orders', 'order.due', 1, { delay: delay as number })).rejects.toThrow(
    'delay must be',
  );
});

it('is moved on by an app that was running before the first delayed send, when the sender has gone', async () => {
  await h.boot([route]);
  const sender = await h.boot();

  await sender.template.convertAndSend('orders', 'order.due', 'body', { delay: 1500 });
  await sender.app.close();

  expect((await h.take('work')).content.toString()).toBe('body');
});

it('rejects a delay to a misspelt exchange at once, and takes it when the exchange exists', async () => {
  const { template, admin } = await h.boot([route]);
  const send = (exchange: string) => template.convertAndSend(exchange, 'order.due', 1, { delay: DAY });

  const [wrong, right] = await Promise.allSettled([send('odrers'), send('orders')]);
  expect(wrong).toMatchObject({ reason: { code: 'EXCHANGE_NOT_FOUND' } });
  expect(right.status).toBe('fulfilled');
  await admin.declare(new TopicExchange('odrers'));
  await send('odrers');

  expect([await h.depth(`${own()}.${2 ** 26}`), await h.depth('work')]).toEqual([2, 0]);
});

it('does not overtake the earlier sends to its exchange', async () => {
  const inbox = new Inbox();
  const { template, registry } = await h.boot([route]);
  await template.convertAndSend('orders', 'order.due', 'starts the listener', { delay: 1 });
  await h.take('work');

  await Promise.all([
    ...numbers(3000).map((n) => template.convertAndSend('orders', 'order.due', n)),
    template.convertAndSend('orders', 'order.due', 'delayed', { delay: 1 }),
  ]);

  await registry.register({ id: 'work', queues: 'work', concurrency: 1, prefetch: 500 }, (it) =>
    inbox.push(it),
  );
  expect((await inbox.take(3001)).indexOf('delayed')).toBe(3000);
});

it('keeps the limits of a send while the broker is away, and is stored by a closing app', async () => {
  const proxy = await proxyFor(h);
  const { app, template, health } = await h.boot([route], { urls: proxy.url, template: { maxPending: 1 } });
  const send = (options = {}) =>
    template.convertAndSend('orders', 'order.due', 1, { delay: DAY, ...options });
  proxy.refuse();
  proxy.cut();
  await until(async () => (await health.report()).status === 'down');

  await expect(send({ timeout: 20 })).rejects.toMatchObject({ code: 'PUBLISH_TIMEOUT', outcome: 'not-sent' });
  const waiting = send();
  await expect(send()).rejects.toMatchObject({ code: 'BUFFER_FULL' });
  proxy.accept();
  await waiting;
  await Promise.all([send(), app.close()]);

  expect(await h.depth(`${own()}.${2 ** 26}`)).toBe(2);
});
