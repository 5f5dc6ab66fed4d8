import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { IsInt } from 'class-validator';
import { Queue, RabbitListener, type MessageContext } from 'nestjs-warren';
import { until } from '#servers';
import { quickRetry, useHarness } from './support/harness.js';
import { Inbox } from './support/inbox.js';
import { numbers } from './support/values.js';

const h = useHarness();
const queues = new Queue('work');

it('hands over full lists at once, with their contexts, and the rest at the timeout', async () => {
  const lists = new Inbox();
  const { app, template, registry } = await h.boot([queues]);
  await Promise.all(numbers(450).map((n) => template.convertAndSend('', 'work', n, { messageId: `m:${n}` })));

  await registry.register(
    { id: 'work', queues, batch: { size: 200, timeout: 3000 } },
    (payloads: number[], contexts: MessageContext[]) => {
      expect(contexts.map(({ properties }) => properties.messageId)).toEqual(payloads.map((n) => `m:${n}`));
      lists.push(payloads);
    },
  );

  expect((await lists.take(3)).map((it) => it.length)).toEqual([200, 200, 50]);
  expect(lists.items.flat()).toEqual(numbers(450));
  await app.close();
  expect(await h.depth('work')).toBe(0);
});

it('parks only the members that are unreadable, invalid or make the handler fail', async () => {
  const stored = new Set<Row>();
  class Row {
    @IsInt()
    n!: number;
  }
  @Injectable()
  class Listener {
    @RabbitListener({
      queues,
      payloadType: Row,
      batch: { size: 10, timeout: 20 },
      retry: quickRetry().build(),
    })
    insert(rows: Row[]) {
      if (rows.some(({ n }) => n === 7)) throw new Error('constraint');
      for (const row of rows) stored.add(row);
    }
  }
  const { app, template } = await h.boot([Listener]);

  await h.publish('', 'work', '{');
  await template.convertAndSendAll('', 'work', [{ n: 'x' }, ...numbers(20).map((n) => ({ n }))]);

  const parked = [await h.take('work.dlq'), await h.take('work.dlq'), await h.take('work.dlq')];
  expect(
    new Set(parked.map((it) => `${it.content.toString()} ${it.properties.headers!['retry-count']}`)),
  ).toEqual(new Set(['{ 1', '{"n":"x"} 1', '{"n":7} 3']));
  await until(() => stored.size === 19);
  expect([...stored].every((row) => row instanceof Row)).toBe(true);
  await app.close();
  expect(await h.depth('work.dlq')).toBe(0);
});

it('hands an unfilled batch back at shutdown, without waiting for its timeout', async () => {
  const { app, template, registry } = await h.boot([], { shutdownTimeout: 600_000 });
  await registry.register({ id: 'work', queues, batch: { size: 10, timeout: 600_000 } }, () => {});
  await template.convertAndSendAll('', 'work', [1, 2]);
  await until(async () => (await h.depth('work')) === 0);

  await app.close();

  await until(async () => (await h.depth('work')) === 2);
});
