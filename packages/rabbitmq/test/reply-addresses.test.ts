import { randomUUID } from 'node:crypto';
import { expect, it } from '@jest/globals';
import { Binding, DirectExchange, Queue } from 'nestjs-warren';
import { useHarness } from './support/harness.js';
import { Inbox } from './support/inbox.js';

const h = useHarness();

async function answering(...topology: unknown[]) {
  const app = await h.boot(topology);
  await app.registry.register({ id: 'rpc', queues: new Queue('rpc') }, () => 'Hello');
  return app;
}

it('answers at a reply address in any form, the second time too', async () => {
  const classic = (name: string) => new Queue(name, { type: 'classic' });
  const bound = new Binding({ queue: classic('replies'), exchange: new DirectExchange('x'), key: 'eu/web' });
  await answering(bound, classic('billing/replies'), classic('/own'), classic('x/a'));
  const addresses = [
    ['/replies', 'replies'],
    ['x/eu/web', 'replies'],
    ['direct://x/eu/web', 'replies'],
    ['/queues/billing%2Freplies', 'billing/replies'],
    ['/exchanges/x/eu%2Fweb', 'replies'],
    ['billing/replies', 'billing/replies'],
    ['/own', '/own'],
    ['x/a', 'x/a'],
  ] as const;

  for (const [replyTo, queue] of [...addresses, ...addresses]) {
    await h.publish('', 'rpc', '1', { replyTo, correlationId: replyTo });
    expect((await h.take(queue)).properties.correlationId).toBe(replyTo);
  }
});

it.each(['gone', 'gone/too'])('says so when a reply to %s reaches nobody', async (replyTo) => {
  await answering();

  await h.publish('', 'rpc', '1', { replyTo });

  expect(await h.logs.first((line) => line.startsWith('warn'))).toContain('its caller has gone');
});

it('writes a string as each caller reads it', async () => {
  await answering();
  const replies = new Inbox();
  const replyTo = 'amq.rabbitmq.reply-to';
  await (await h.raw()).consume(replyTo, replies.push, { noAck: true });
  const callers = [
    ["the tutorial's JavaScript client", '30', { correlationId: '0.120.450.78' }, 'text/plain', 'Hello'],
    ["Spring's default converter", 'Hi', { contentType: 'text/plain' }, 'text/plain', 'Hello'],
    ["Spring's JSON converter", '"Hi"', { contentType: 'application/json' }, 'application/json', '"Hello"'],
    ['golevelup', '30', { correlationId: randomUUID() }, 'application/json', '"Hello"'],
  ] as const;

  for (const [n, [caller, body, properties, contentType, text]] of callers.entries()) {
    await h.publish('', 'rpc', body, { replyTo, ...properties });
    const reply = (await replies.take(n + 1))[n];
    expect([caller, reply.properties.contentType, reply.content.toString()]).toEqual([
      caller,
      contentType,
      text,
    ]);
  }
});

it('names the protocol when it cannot answer an MQTT request', async () => {
  await answering();

  await h.publish('', 'rpc', '1', { headers: { 'x-reply-to-topic': 'replies.7' } });

  expect(await h.logs.first((line) => line.startsWith('warn'))).toContain('MQTT');
});
