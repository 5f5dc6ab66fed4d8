// What today's code leaves on a broker. A change to any value here needs a migration.
// test/upgrade covers the user's own queues, and the reading of what earlier releases stored.
import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Queue, RabbitListener, SendTo, type IdempotencyStore } from 'nestjs-warren';
import { useHarness, quickRetry } from './support/harness.js';
import { Inbox } from './support/inbox.js';

const h = useHarness();
const quorum = { 'x-queue-type': 'quorum', 'x-delivery-limit': 2_147_483_647 };
const refusing = { ...quorum, 'x-overflow': 'reject-publish' };
const atLeastOnce = { ...refusing, 'x-dead-letter-strategy': 'at-least-once' };

it('declares these helper queues and exchanges', async () => {
  const { template, registry } = await h.boot([], { delayGroup: 'shop.eu' });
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
      queues.filter((it) => it.name !== 'warren.delay.@shop%2eeu.dlq').map((it) => [it.name, it.arguments]),
    ),
  ).toEqual({
    work: quorum,
    'work.dlq': refusing,
    'work.retry.10': { ...atLeastOnce, 'x-message-ttl': 10, 'x-dead-letter-exchange': 'work.retry' },
    'warren.delay.@shop%2eeu': refusing,
    'warren.delay.@shop%2eeu.65536': {
      ...atLeastOnce,
      'x-message-ttl': 65_536,
      'x-dead-letter-exchange': '',
      'x-dead-letter-routing-key': 'warren.delay.@shop%2eeu',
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

it('gives a store this claim, and a @SendTo result this id', async () => {
  const claims = new Inbox();
  const idempotencyStore: IdempotencyStore = {
    async runOnce(claim, work) {
      claims.push(claim);
      await work();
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

  expect(await claims.first()).toEqual({ key: '["","work","","m"]', ttl: 604_800_000 });
  // The first half of the SHA-256 of "work\nm". A later duplicate must get the same id.
  expect((await h.take('work.dlq')).properties.messageId).toBe('2b2167c72306a0aa1d1780832c43061f');
});
