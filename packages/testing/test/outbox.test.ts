import { expect, it, jest } from '@jest/globals';
import { Inject, Injectable, Logger } from '@nestjs/common';
import {
  MemoryIdempotencyStore,
  Queue,
  RabbitContext,
  RabbitListener,
  RabbitPayload,
  RabbitTemplate,
  type MessageContext,
} from 'nestjs-warren';
import { PostgresIdempotencyStore, PostgresOutbox } from 'nestjs-warren/postgres';
import { RabbitTestKit } from 'nestjs-warren/testing';
import { useKitApps } from './support/boot.js';

const boot = useKitApps();
const pool = { connect: () => Promise.reject(new Error('There is no database.')) };
const stores = () => ({
  outbox: new PostgresOutbox({ pool }),
  idempotencyStore: new PostgresIdempotencyStore({ pool }),
});
const payloads = (kit: RabbitTestKit) => kit.messages('out').map(({ payload }) => payload);

it('publishes what a transaction sends, unless the kit sees it fail', async () => {
  const kit = new RabbitTestKit();
  const { template } = await boot(kit, [new Queue('out')], stores());
  const send = (text: string, transaction: unknown) =>
    template.convertAndSend('', 'out', text, { transaction });

  await send('mock', {});
  await kit.outbox.transaction((transaction) => send('committed', transaction));
  const failing = kit.outbox.transaction((transaction) =>
    send('rolled back', transaction).then(() => Promise.reject(new Error('declined'))),
  );
  await expect(failing).rejects.toThrow('declined');
  await expect(send('no transaction', undefined)).rejects.toThrow('"transaction" is undefined');
  await kit.idle();

  expect(payloads(kit)).toEqual(['mock', 'committed']);
});

it("drops the sends of an idempotent listener's failed attempt, also in a batch", async () => {
  @Injectable()
  class Listeners {
    private readonly failed = new Set<string>();
    constructor(@Inject(RabbitTemplate) private readonly rabbit: RabbitTemplate) {}

    @RabbitListener({ queues: new Queue('one'), idempotent: true })
    async one(@RabbitPayload() text: string, @RabbitContext() { transaction }: MessageContext) {
      await this.rabbit.convertAndSend('', 'out', text, { transaction });
      if (this.failed.size < this.failed.add(text).size) throw new Error('declined');
    }

    @RabbitListener({ queues: new Queue('many'), idempotent: true, batch: { size: 5 } })
    many(@RabbitPayload() [text]: string[], @RabbitContext() [context]: MessageContext[]) {
      return this.one(text!, context!);
    }
  }
  const kit = new RabbitTestKit({ idempotencyStore: new MemoryIdempotencyStore(), deliverTwice: true });
  await boot(kit, [Listeners, new Queue('out')], stores());

  await kit.deliver('', 'one', 'single');
  await kit.deliver('', 'many', 'batched');

  expect(payloads(kit)).toEqual(['single', 'batched']);
});

it("delays and cancels on the kit's clock", async () => {
  const kit = new RabbitTestKit({ holdDelays: true });
  const { template } = await boot(kit, [new Queue('out')], stores());
  for (const messageId of ['kept', 'cancelled'])
    await template.convertAndSend('', 'out', messageId, { transaction: {}, delay: 60_000, messageId });

  await kit.idle();
  await kit.advance(59_999);
  expect(payloads(kit)).toEqual([]);
  expect(await kit.outbox.cancel('cancelled')).toBe(true);
  await kit.advance(1);

  expect(payloads(kit)).toEqual(['kept']);
  expect(await kit.outbox.cancel('kept')).toBe(false);
});

it('knows its own handle anywhere, also after its end', async () => {
  const kit = new RabbitTestKit();
  const { template } = await boot(kit, [new Queue('out')], stores());
  const send = (transaction: object) => template.convertAndSend('', 'out', 'x', { transaction });

  const failing = kit.outbox.transaction(async (outer) => {
    await kit.outbox.transaction(() => send(outer));
    throw new Error('declined');
  });
  await expect(failing).rejects.toThrow('declined');
  const ended = await kit.outbox.transaction(async (transaction) => transaction);
  await expect(send(ended)).rejects.toThrow('not an open transaction');
  await kit.idle();

  expect(payloads(kit)).toEqual([]);
});

it('cancels in a transaction as a database does', async () => {
  const kit = new RabbitTestKit({ holdDelays: true });
  const { template } = await boot(kit, [new Queue('out')], stores());
  const send = (messageId: string, transaction: object) =>
    template.convertAndSend('', 'out', messageId, { transaction, delay: 1000, messageId });
  for (const id of ['due meanwhile', 'rolled back']) await send(id, {});

  const failing = kit.outbox.transaction(async (undone) => {
    await kit.outbox.cancel('rolled back', { transaction: undone });
    await kit.outbox.transaction(async (transaction) => {
      await send('own', transaction);
      expect(await kit.outbox.cancel('own')).toBe(false);
      for (const id of ['own', 'due meanwhile'])
        for (const found of [true, false]) expect(await kit.outbox.cancel(id, { transaction })).toBe(found);
      await kit.advance(1000);
    });
    throw new Error('declined');
  });
  await expect(failing).rejects.toThrow('declined');
  await kit.advance(1000);

  expect(payloads(kit)).toEqual(['rolled back']);
});

it('holds up the key of a refused message, and shows it in health and as an error', async () => {
  const errors = jest.spyOn(Logger.prototype, 'error');
  const kit = new RabbitTestKit();
  const { template, health } = await boot(kit, [new Queue('out')], { outbox: stores().outbox });
  await template.convertAndSend('', 'missing', 'a1', { transaction: {}, orderingKey: 'a' });
  await template.convertAndSend('', 'out', 'a2', { transaction: {}, orderingKey: 'a' });
  await template.convertAndSendAll('', 'out', ['b1', 'b2'], { transaction: {}, orderingKey: 'b' });
  await kit.idle();

  expect(payloads(kit)).toEqual(['b1', 'b2']);
  expect(await health.report()).toMatchObject({ status: 'degraded', outboxes: [{ refused: 1 }] });
  expect(errors).toHaveBeenCalledWith(expect.stringContaining('"missing" reached no queue'));
  errors.mockRestore();
});

it('lists, retries and discards refused messages, and tries them again as time passes', async () => {
  const kit = new RabbitTestKit();
  const { template, health } = await boot(kit, [new Queue('out')], { outbox: stores().outbox });
  for (const key of ['discarded', 'retried', 'waited']) {
    const options = { transaction: {}, orderingKey: key };
    await template.convertAndSend('', key, key, { ...options, messageId: key });
    await template.convertAndSend('', 'out', `after ${key}`, options);
  }
  await kit.advance(3000);

  expect(await kit.outbox.refused({ limit: 1 })).toMatchObject([
    { messageId: 'discarded', attempts: 3, error: expect.stringMatching(/^UNROUTABLE/) },
  ]);
  expect(await kit.outbox.retry()).toBe(3);
  expect([await kit.outbox.discard('discarded'), await kit.outbox.discard('discarded')]).toEqual([
    true,
    false,
  ]);
  await kit.idle();
  expect(await kit.outbox.status()).toMatchObject({ refused: 2 });

  kit.declare(new Queue('retried'), new Queue('waited'));
  expect(await kit.outbox.retry('retried')).toBe(1);
  await kit.advance(7999);
  expect(payloads(kit)).toEqual(['after discarded', 'after retried']);
  await kit.advance(1);

  expect(payloads(kit)).toEqual(['after discarded', 'after retried', 'after waited']);
  expect(await health.report()).toMatchObject({ status: 'up' });
});

it('leaves the module its outbox with keepOutbox', async () => {
  const { health } = await boot(new RabbitTestKit({ keepOutbox: true }), [], { outbox: stores().outbox });
  expect((await health.report()).problems).toEqual([expect.stringContaining('There is no database.')]);
});
