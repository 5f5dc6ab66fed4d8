import { expect, it } from '@jest/globals';
import { Queue, RabbitListener, type MessageContext } from 'nestjs-warren';
import { PostgresOutbox } from 'nestjs-warren/postgres';
import { until } from '#servers';
import { useHarness } from '../../../packages/rabbitmq/test/support/harness.js';
import { Inbox } from '../../../packages/rabbitmq/test/support/inbox.js';
import type { Library } from './libraries.js';
import type { Stage } from './stage.js';

/** What the outbox promises, whatever library the transaction comes from. */
export function outboxContract(
  stage: Stage,
  { knowsItsEnd, hasOwnHandles }: Record<'knowsItsEnd' | 'hasOwnHandles', boolean>,
) {
  const harness = useHarness();

  async function boot(library: Library, providers: unknown[] = []) {
    const received = new Inbox<any>();
    class Receiver {
      @RabbitListener({ queues: new Queue('events'), concurrency: 1 })
      receive(payload: unknown) {
        received.push(payload);
      }
    }
    const outbox = new PostgresOutbox({ ...library.options, pollInterval: 50 });
    const { template, ...app } = await harness.boot([Receiver, ...providers], {
      outbox,
      idempotencyStore: stage.storeOn(library),
    });
    const send = (payload: unknown, transaction: unknown, options = {}) =>
      template.convertAndSend('', 'events', payload, { ...options, transaction });
    return { ...app, template, outbox, received, send };
  }

  it('sends what was committed, and not what a transaction or a nested one rolled back', async () => {
    const library = await stage.open();
    const { send, received } = await boot(library);
    const failing = (payload: string) => (handle: unknown) =>
      send(payload, handle, { orderingKey: 'k' }).then(() => Promise.reject(new Error('declined')));

    await expect(library.transaction(failing('rolled back'))).rejects.toThrow('declined');
    await library.transaction(async (handle) => {
      await library.insert(handle, 1);
      await library.nested(handle, (nested) => send('nested', nested, { orderingKey: 'k' }));
      await expect(library.nested(handle, failing('nested and rolled back'))).rejects.toThrow('declined');
      await send('last', handle, { orderingKey: 'k' });
    });

    expect(await received.take(2)).toEqual(['nested', 'last']);
    expect(await stage.entries()).toEqual([1]);
  });

  it('keeps every byte, alone and in a list, and keys that look like other types', async () => {
    const library = await stage.open();
    const { send, template, received } = await boot(library);
    const bytes = Buffer.from(Array.from({ length: 256 }, (_, n) => n));
    const list = [bytes, `"{NULL},'\\ 🐇`, { n: 1 }];

    for (const orderingKey of ['2027-01-04T10:00:00.000Z', 'NULL']) {
      await library.transaction(async (transaction) => {
        await send(bytes, transaction, { orderingKey });
        await template.convertAndSendAll('', 'events', list, { transaction, orderingKey });
      });
      await until(() => received.items.length === 4);
      expect(received.items.splice(0)).toEqual([bytes, ...list]);
    }
    await library.transaction((transaction) =>
      template.convertAndSendAll('', 'events', list, { transaction }),
    );
    await until(() => received.items.length === 3);
    expect(received.items).toEqual(expect.arrayContaining(list));
  });

  it('refuses what is not an open transaction, and writes nothing', async () => {
    const library = await stage.open();
    const { send, received } = await boot(library);

    for (const handle of [library.outside, {}, 'tx'])
      await expect(send('refused', handle)).rejects.toThrow('not an open transaction');
    await library.transaction((handle) => send('accepted', handle));

    expect(await received.take(1)).toEqual(['accepted']);
  });

  if (knowsItsEnd) {
    it('keeps no send that races with the rollback, or comes after it', async () => {
      const library = await stage.open();
      const { send, received } = await boot(library);

      for (let ticks = 0; ticks < 60; ticks++) {
        let late!: Promise<unknown>;
        const failing = library.transaction(async (handle) => {
          late = (async () => {
            for (let tick = 0; tick < ticks; tick++)
              await (tick < 50 ? undefined : new Promise(setImmediate));
            await send(ticks, handle, { orderingKey: 'k' });
          })().catch(() => {});
          throw new Error('declined');
        });
        await expect(failing).rejects.toThrow('declined');
        await late;
      }
      await library.transaction((handle) => send('committed', handle, { orderingKey: 'k' }));

      await received.first((it) => it === 'committed');
      expect(received.items).toEqual(['committed']);
    });
  }

  if (hasOwnHandles) {
    it("refuses a handle whose connection is by now in another's transaction", async () => {
      const library = await stage.open(1);
      const { send, received } = await boot(library);
      let ended: unknown;
      await library.transaction(async (handle) => (ended = handle));

      await library.transaction(async (handle) => {
        await expect(send('late', ended, { orderingKey: 'k' })).rejects.toThrow();
        await send('own', handle, { orderingKey: 'k' });
      });

      expect(await received.take(1)).toEqual(['own']);
    });
  }

  it('holds a delayed message, and cancels one', async () => {
    const library = await stage.open();
    const { send, outbox, received } = await boot(library);
    await library.transaction(async (handle) => {
      for (const messageId of ['a', 'b']) await send(messageId, handle, { messageId, delay: 60_000 });
      await send('soon', handle, { delay: 50 });
    });

    expect(await received.take(1)).toEqual(['soon']);
    await library.transaction(async (transaction) =>
      expect(await outbox.cancel('a', { transaction })).toBe(true),
    );
    expect([await outbox.cancel('a'), await outbox.cancel('b')]).toEqual([false, true]);
  });

  it('reports a refused message, which holds up its key until it is discarded', async () => {
    const library = await stage.open();
    const { send, template, outbox, received } = await boot(library);
    await library.transaction(async (transaction) => {
      await template.convertAndSend('', 'nowhere', 'lost', { transaction, orderingKey: 'k', messageId: 'm' });
      await send('behind', transaction, { orderingKey: 'k' });
      await send('beside', transaction);
    });

    await until(async () => (await outbox.refused()).length > 0);
    expect(await outbox.refused()).toMatchObject([{ messageId: 'm', routingKey: 'nowhere' }]);
    expect(await outbox.status()).toMatchObject({ refused: 1 });
    expect(await outbox.retry('m')).toBe(1);
    await until(() => outbox.discard('m'));

    expect(await received.take(2)).toEqual(['beside', 'behind']);
  });

  it("commits a listener's key, row and message as one, on a pool of 2 that the relay and other queries share", async () => {
    const library = await stage.open(2);
    class Listener {
      @RabbitListener({ queues: new Queue('work'), idempotent: { key: (n: number) => n }, retry: false })
      async handle(n: number, { transaction }: MessageContext) {
        await library.raw(library.outside, 'SELECT 1');
        await library.insert(transaction, n);
        await app.send(n, transaction, { orderingKey: 'k' });
        if (n === 3) throw new Error('declined');
      }
    }
    const app = await boot(library, [Listener]);

    await app.template.convertAndSendAll('', 'work', [1, 2, 2, 3, 1, 4, 5, 6]);

    await harness.take('work.dlq');
    expect((await app.received.take(5)).sort((a, b) => a - b)).toEqual([1, 2, 4, 5, 6]);
    expect(await stage.entries()).toEqual([1, 2, 4, 5, 6]);
  });
}
