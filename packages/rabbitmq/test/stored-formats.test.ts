// What users' brokers and databases hold. A change to any value here needs a migration.
import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Queue, RabbitListener, SendTo, type IdempotencyStore } from 'nestjs-warren';
import { useHarness, quickRetry } from './support/harness.js';
import { Inbox } from './support/inbox.js';

const h = useHarness();
const quorum = { 'x-queue-type': 'quorum', 'x-delivery-limit': 2_147_483_647 };
const atLeastOnce = { ...quorum, 'x-overflow': 'reject-publish', 'x-dead-letter-strategy': 'at-least-once' };

it('declares these queues and exchanges', async () => {
  const { template, registry } = await h.boot([
    new Queue('dead-lettering', { deadLetterExchange: 'dlx' }),
    new Queue('dropping', { deadLetterExchange: 'dlx', maxLength: 5, overflow: 'drop-head' }),
    new Queue('classic', { type: 'classic', maxLength: 5 }),
  ]);
  await registry.register(
    { id: 'work', queues: new Queue('work'), retry: quickRetry('stateful', 2).build() },
    () => Promise.reject(new Error('no')),
  );
  await template.convertAndSend('', 'work', 1);
  await template.convertAndSend('', 'work', 1, { delay: 100_000 });
  await h.take('work.dlq');

  const { management, name } = h.vhost;
  const queues = await management.get<any[]>(`queues/${name}`);
  expect(
    Object.fromEntries(
      queues.filter((it) => it.name !== 'warren.delay.dlq').map((it) => [it.name, it.arguments]),
    ),
  ).toEqual({
    classic: { 'x-queue-type': 'classic', 'x-max-length': 5, 'x-overflow': 'reject-publish' },
    'dead-lettering': { ...atLeastOnce, 'x-dead-letter-exchange': 'dlx' },
    dropping: { ...quorum, 'x-dead-letter-exchange': 'dlx', 'x-max-length': 5, 'x-overflow': 'drop-head' },
    work: quorum,
    'work.dlq': quorum,
    'work.retry.10': { ...atLeastOnce, 'x-message-ttl': 10, 'x-dead-letter-exchange': 'work.retry' },
    'warren.delay': quorum,
    'warren.delay.65536': {
      ...atLeastOnce,
      'x-message-ttl': 65_536,
      'x-dead-letter-exchange': '',
      'x-dead-letter-routing-key': 'warren.delay',
    },
  });
  const bindings = await management.get<any[]>(`bindings/${name}`);
  expect(
    new Set(
      bindings
        .filter(({ source }) => source.startsWith('work'))
        .map((it) => `${it.source} > ${it.destination}`),
    ),
  ).toEqual(new Set(['work.retry > work', 'work.retry.10 > work.retry.10']));
});

it('reads a message that waits for its retry, and a delayed one, in this form', async () => {
  const inbox = new Inbox();
  await (await h.raw()).assertQueue('warren.delay', { arguments: quorum });
  const { registry } = await h.boot();
  await registry.register({ id: 'work', queues: new Queue('work') }, (_, context) => inbox.push(context));

  const failed = {
    'x-warren-queue': 'work',
    'retry-count': 2,
    'x-original-exchange': 'e',
    'x-original-routingKey': 'k',
  };
  await h.publish('work.retry', 'k', '1', { headers: failed });
  await inbox.take(1);
  const envelope = {
    due: 1,
    exchange: '',
    routingKey: 'work',
    mandatory: true,
    properties: { messageId: 'm' },
  };
  await h.publish('', 'warren.delay', '1', { headers: { 'x-warren-delay': envelope } });

  expect(await inbox.take(2)).toMatchObject([
    { attempt: 3, exchange: 'e', routingKey: 'k' },
    { properties: { messageId: 'm' } },
  ]);
});

it('keeps idempotency keys and results in this form', async () => {
  const records = new Inbox();
  const idempotencyStore: IdempotencyStore = {
    async runOnce(claim, work) {
      records.push({ ...claim, result: await work() });
      return { status: 'ran' };
    },
  };
  @Injectable()
  class Listener {
    @RabbitListener({ queues: new Queue('work'), idempotent: true })
    @SendTo('work.dlq')
    handle() {
      return { paid: true };
    }
  }
  const { template } = await h.boot([Listener], { idempotencyStore });

  await template.convertAndSend('', 'work', 1, { messageId: 'm' });

  expect(await records.first()).toEqual({
    key: '["","work","","m"]',
    ttl: 604_800_000,
    result: '{"properties":{"contentType":"application/json"},"body":"eyJwYWlkIjp0cnVlfQ=="}',
  });
  // The first half of the SHA-256 of "work\nm". A later duplicate must get the same id.
  expect((await h.take('work.dlq')).properties.messageId).toBe('2b2167c72306a0aa1d1780832c43061f');
});
