import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { Inject, Injectable } from '@nestjs/common';
import { trace } from '@opentelemetry/api';
import fc from 'fast-check';
import {
  MessageContract,
  Queue,
  RABBIT_INSTRUMENTATION,
  RabbitContext,
  RabbitListener,
  RabbitPayload,
  RabbitTemplate,
  type MessageContext,
} from 'nestjs-warren';
import { RabbitTelemetryModule } from 'nestjs-warren/opentelemetry';
import { PostgresIdempotencyStore, PostgresOutbox } from 'nestjs-warren/postgres';
import pg from 'pg';
import { z } from 'zod';
import { startProxy, until } from '#servers';
import { EmbeddedPool } from '../../../libs/service/src/database/embedded-pool.js';
import { paths, startSdk, stopSdk } from '../../opentelemetry/test/support/sdk.js';
import { asTheyCame } from '../../rabbitmq/src/internal.js';
import { proxyFor } from '../../rabbitmq/test/support/faults.js';
import { quickRetry } from '../../rabbitmq/test/support/harness.js';
import { gate, Inbox } from '../../rabbitmq/test/support/inbox.js';
import { useOutboxes } from './support/outbox.js';

const { harness, scene, listen, begin, inTransaction, pool, url } = useOutboxes();
const numbers = (count: number, prefix = '') => Array.from({ length: count }, (_, n) => `${prefix}${n}`);
const HOUR = 3_600_000;

/** The pool as a process sees it that freezes before its first DELETE: the server hears nothing more, not even a close. */
function freezingPool() {
  const [frozen, thawed] = [gate(), gate()];
  let awake: Promise<void> | undefined;
  async function connect() {
    await awake;
    const client = await pool().connect();
    return {
      async query(statement: any, values?: unknown[]) {
        if (String(statement).startsWith('DELETE')) {
          awake = thawed.opened;
          frozen.open();
        }
        await awake;
        return client.query(statement, values);
      },
      release: (destroy?: boolean) => void Promise.resolve(awake).then(() => client.release(destroy)),
      on: client.on.bind(client),
      off: client.off.bind(client),
    };
  }
  return { options: { max: 10 }, connect, frozen: frozen.opened, thaw: thawed.open };
}

describe('a send in a transaction', () => {
  it.concurrent('is published after the commit, and not after a rollback', async () => {
    const { boot, arrived, emptied } = await scene();
    const { send, commit } = await boot();
    const [late, undone] = [await begin(), await begin()];
    await send(late.client, 'late');
    await send(undone.client, 'undone');
    await commit('first');
    await emptied();
    await commit('second');
    await emptied();

    await undone.rollBack();
    await late.commit();

    await emptied();
    expect(await arrived.read(3)).toEqual(['first', 'second', 'late']);
  });

  it.concurrent(
    "takes a contract's messages, in call order behind an async schema, and none that is unfit",
    async () => {
      const { name, boot, arrived, emptied } = await scene();
      const { template, send } = await boot();
      const schema = z.object({ n: z.int() }).refine(async ({ n }) => await sleep(5, n > 0));
      const contract = new MessageContract({ exchange: '', key: name, version: 2, schema });
      const publish = (transaction: unknown, n: number) =>
        template.publish(contract, { n }, { transaction, orderingKey: 'k' });

      await expect(
        inTransaction((client) => publish(client, 9).then(() => publish(client, 0))),
      ).rejects.toMatchObject({ code: 'INVALID_MESSAGE' });
      await expect(publish(undefined, 9)).rejects.toThrow('"transaction" is undefined');
      await inTransaction((client) =>
        Promise.all([
          publish(client, 1),
          send(client, 'plain', { orderingKey: 'k' }),
          template.convertAndSendAll('', name, ['a', 'b'], { transaction: client, orderingKey: 'k' }),
          publish(client, 2),
        ]),
      );

      expect(await arrived.read(5)).toEqual(['{"n":1}', 'plain', 'a', 'b', '{"n":2}']);
      expect(arrived.items[0]!.properties.headers).toEqual({ 'x-warren-contract-version': 2 });
      await emptied();
    },
  );

  it.concurrent('keeps every property and header, with its wire type', async () => {
    const { name, boot } = await scene();
    const { template, commit } = await boot({}, {}, [new Queue(`${name}.kept`)]);
    const options = {
      messageId: 'raw \udcff \0',
      correlationId: 'c',
      replyTo: 'r',
      type: 't',
      appId: 'a',
      userId: new URL(harness.url).username,
      priority: 3,
      expiration: 600_000,
      timestamp: 1_700_000_000,
      contentEncoding: 'identity',
      headers: {
        ...{ text: 'é\0', small: 1, large: 2n ** 62n + 1n, real: 1.5, no: false, nothing: null },
        ...{ bytes: Buffer.from([0, 255]), list: [1, { deep: 'x' }], date: new Date(0) },
        ...{ int: { '!': 'int', value: 1 }, time: { '!': 'timestamp', value: 5 } },
        price: { '!': 'decimal', value: { places: 2, digits: 199 } },
      },
    };
    const body = Buffer.from([0, 1, 254, 255]);
    await template.convertAndSend('', `${name}.kept`, body, options);
    await commit(body, options, `${name}.kept`);

    const got: any[] = [];
    const keep = ({ body, properties }: any) => got.push({ body, ...asTheyCame(properties) });
    await until(async () => (await template.receive(`${name}.kept`, keep)) && got.length === 2);

    expect(got[0].headers.int).toEqual({ '!': 'int', value: 1 });
    expect(got[1]).toEqual(got[0]);
  });

  it.concurrent(
    'is refused at the call if anything is wrong, and leaves the transaction usable',
    async () => {
      const { name, boot, arrived } = await scene();
      const { template, send } = await boot();
      const plain = await harness.boot();
      const confirms: unknown[] = [];
      template.setConfirmCallback((...args) => confirms.push(args));
      const idle = await pool().connect();
      for (const wrong of [pool(), idle, {}, 'yes'])
        await expect(send(wrong, 'x')).rejects.toThrow('is not an open transaction');
      idle.release();

      await inTransaction(async (transaction) => {
        const refusals: [options: any, why: string][] = [
          [{ orderingKey: '' }, '"orderingKey" must be'],
          [{ orderingKey: null }, '"orderingKey" must be'],
          [{ orderingKey: 'k'.repeat(256) }, '"orderingKey" must be'],
          [{ orderingKey: 'a\0' }, 'no NUL'],
          [{ timeout: 5 }, 'takes no "timeout"'],
          [{ delay: -1 }, 'delay must be'],
          [{ signal: AbortSignal.abort() }, 'signal has aborted'],
          [{ headers: { n: NaN } }, 'AMQP cannot carry'],
        ];
        for (const [options, why] of refusals)
          await expect(send(transaction, 'x', options)).rejects.toThrow(why);
        await expect(template.convertSendAndReceive('', name, 'x', { transaction } as any)).rejects.toThrow(
          'no option "transaction"',
        );
        await expect(plain.template.convertAndSend('', name, 'x', { transaction })).rejects.toThrow(
          'needs an outbox',
        );
        await send(transaction, 'good', { orderingKey: 7 });
      });
      expect(await arrived.read(1)).toEqual(['good']);
      expect(confirms).toEqual([]);

      await expect(send(undefined, 'x')).rejects.toThrow('"transaction" is undefined');
      await expect(template.convertAndSendAll('', name, [], { transaction: null })).rejects.toThrow(
        'is null',
      );
      await expect(template.convertAndSend('', name, 'x', { orderingKey: 'k' })).rejects.toThrow(
        'needs "transaction"',
      );
    },
  );

  it.concurrent('shares the fate of its transaction even if it is not awaited', async () => {
    const { name, boot, arrived, emptied } = await scene();
    const { template } = await boot();
    for (const end of ['rollBack', 'commit'] as const) {
      const { client: transaction, ...ends } = await begin();
      const sent = template.convertAndSendAll('', name, [end, end], { transaction });
      await Promise.all([ends[end](), sent]);
    }
    await emptied();
    expect(await arrived.read(2)).toEqual(['commit', 'commit']);
  });

  it.concurrent('can be one of many at once, with no warning of a listener leak', async () => {
    const { send } = await (await scene()).boot({ relay: false });

    await inTransaction(async (client) => {
      const sends = numbers(20).map((text) => send(client, text));
      const listeners = client.connection.listenerCount('readyForQuery');
      await Promise.all(sends);
      expect(listeners).toBeLessThanOrEqual(client.connection.getMaxListeners());
    });
  });

  it.concurrent('is refused behind a rollback that has not been answered yet', async () => {
    const { boot, rows } = await scene();
    const { send } = await boot({ relay: false });
    await inTransaction((client) => Promise.all([send(client, '1'), send(client, '2')]));
    const { client, rollBack } = await begin();

    await Promise.all([rollBack(), expect(send(client, 'late')).rejects.toThrow('has ended')]);

    expect((await rows()).map(({ text }) => text)).toEqual(['1', '2']);
  });

  it.concurrent(
    'is refused behind a rollback on an older pg, whose client does not know its status',
    async () => {
      const { boot, rows } = await scene();
      const { send } = await boot({ relay: false });
      const client: any = Object.assign(new pg.Client(url()), { getTransactionStatus: undefined });
      await client.connect();
      harness.defer(() => client.end());
      await client.query('BEGIN');
      await send(client, 'in time');
      await client.query('COMMIT; BEGIN');

      const late = send(client, 'late');
      client.query = (statement: unknown, values?: unknown[]) => {
        const query = pg.Client.prototype.query.bind(client) as any;
        const answer = query(statement, values);
        if (String(statement).startsWith('RELEASE')) query('ROLLBACK');
        return answer;
      };

      await expect(late).rejects.toThrow('has ended');
      expect((await rows()).map(({ text }) => text)).toEqual(['in time']);
    },
  );

  it.concurrent.each([0, 1])(
    "does not go on in its client's next transaction, after %i of a list",
    async (before) => {
      const { name, boot, rows } = await scene();
      const { template } = await boot({ relay: false });
      const [waiting, reused] = [gate(), gate()];
      async function* stream() {
        yield* numbers(before);
        waiting.open();
        await reused.opened;
        yield 'late';
      }
      await inTransaction(async (transaction) => {
        const sent = template.convertAndSendAll('', name, stream(), { transaction });
        await waiting.opened;
        await transaction.query('ROLLBACK; BEGIN');
        reused.open();
        await expect(sent).rejects.toThrow('has ended');
      });
      expect(await rows()).toEqual([]);
    },
  );

  it.concurrent("does not join its client's next transaction after waiting for a schema", async () => {
    const { name, boot, rows } = await scene();
    const { template, send } = await boot({ relay: false });
    const reused = gate();
    const schema = z.object({}).refine(() => reused.opened.then(() => true));
    const contract = new MessageContract({ exchange: '', key: name, schema });

    await inTransaction(async (transaction) => {
      const sends = Promise.allSettled([
        template.publish(contract, {}, { transaction }),
        send(transaction, 'behind it'),
        template.convertAndSendAll('', name, ['in a list'], { transaction }),
      ]);
      await transaction.query('ROLLBACK; BEGIN');
      reused.open();
      expect(await sends).toMatchObject(Array(3).fill({ reason: { code: 'OUTBOX_FAILED' } }));
    });

    expect(await rows()).toEqual([]);
  });

  it.concurrent(
    'reaches its own table from any search_path, and is refused on another database',
    async () => {
      const { name, boot, arrived } = await scene();
      const { send, outbox } = await boot();
      const namesake = PostgresOutbox.migration(name);
      await inTransaction(async (transaction) => {
        await transaction.query(`CREATE SCHEMA ${name}; SET LOCAL search_path = ${name}; ${namesake}`);
        await send(transaction, 'never', { delay: HOUR, messageId: 'never' });
        await send(transaction, 'tenant', { orderingKey: 'k' });
        expect(await outbox.cancel('never', { transaction })).toBe(true);
        expect((await transaction.query('SHOW search_path')).rows).toEqual([{ search_path: name }]);
        await transaction.query(`DROP TABLE ${name}`);
      });
      expect(await arrived.read(1)).toEqual(['tenant']);

      await pool().query(`CREATE DATABASE ${name}`);
      const other = new pg.Client(url().replace(/postgres$/, name));
      await other.connect();
      harness.defer(() => other.end());
      await other.query(`BEGIN; ${namesake}`);
      await expect(send(other, 'lost')).rejects.toThrow('must be on the database of the PostgresOutbox');
    },
  );

  it.concurrent('does not overtake what a list has gathered for its next statement', async () => {
    const { name, boot, rows } = await scene();
    const { template, send } = await boot({ relay: false });
    await inTransaction(async (transaction) => {
      let single: Promise<void> | undefined;
      async function* stream() {
        yield '1';
        single = send(transaction, '2');
        yield '3';
      }
      await template.convertAndSendAll('', name, stream(), { transaction });
      await single;
    });
    expect((await rows()).map(({ text }) => text)).toEqual(['1', '2', '3']);
  });

  it.concurrent('writes a long list with few statements, also from a stream', async () => {
    const { name, boot, rows } = await scene();
    const { template } = await boot({ relay: false });
    let statements = 0;
    async function* stream() {
      yield* numbers(300, 's');
    }
    await inTransaction(async (client) => {
      const query = (...args: [string]) => (statements++, client.query(...args));
      const transaction = { query, getTransactionStatus: () => 'T' };
      await template.convertAndSendAll('', name, numbers(5100), { transaction });
      await template.convertAndSendAll('', name, stream(), { transaction, orderingKey: 'k' });
    });
    expect(statements).toBe(4);
    expect((await rows()).map(({ text }) => text)).toEqual([...numbers(5100), ...numbers(300, 's')]);
  });

  it.concurrent("commits a pack's handling, its key and its delayed send as one", async () => {
    const { name, boot, arrived, emptied } = await scene();
    const calls = new Inbox<string>();
    @Injectable()
    class Payments {
      constructor(@Inject(RabbitTemplate) private readonly rabbit: RabbitTemplate) {}

      @RabbitListener({
        queues: new Queue(`${name}.in`),
        idempotent: true,
        retry: quickRetry('stateless').build(),
      })
      async charge(
        @RabbitPayload() order: string,
        @RabbitContext() { transaction, attempt }: MessageContext,
      ) {
        await this.rabbit.convertAndSend('', name, `${order} ${attempt}`, { transaction, delay: 30 });
        calls.push(order);
        if (attempt === 1) throw new Error('declined');
      }
    }
    const idempotencyStore = new PostgresIdempotencyStore({ pool: pool() });
    const { template, events } = await boot({}, { idempotencyStore }, [Payments]);
    const duplicates = new Inbox();
    events.on('duplicate', duplicates.push);
    const order = (transaction: unknown) =>
      template.convertAndSendAll('', `${name}.in`, ['a', 'b'], { transaction, pack: 2, messageId: 'm' });

    await inTransaction(order);
    await arrived.take(2);
    await inTransaction(order);
    await duplicates.take(2);
    await emptied();

    expect(calls.items).toHaveLength(4);
    expect(arrived.texts().sort()).toEqual(['a 2', 'b 2']);
  });
});

describe('ordering keys', () => {
  it.concurrent(
    'follow commit order, and writers that cross their keys neither wait nor deadlock',
    async () => {
      const { boot, arrived } = await scene();
      const { send } = await boot({ relay: false });
      const [one, two] = [
        await begin('ISOLATION LEVEL SERIALIZABLE'),
        await begin('ISOLATION LEVEL SERIALIZABLE'),
      ];
      await send(one.client, 'a1', { orderingKey: 'a' });
      await send(two.client, 'b2', { orderingKey: 'b' });
      await send(one.client, 'b1', { orderingKey: 'b' });
      await send(two.client, 'a2', { orderingKey: 'a' });
      await two.commit();
      await one.commit();
      await boot();

      const texts = await arrived.read(4);
      expect(['a', 'b'].map((key) => texts.filter((it) => it.startsWith(key)))).toEqual([
        ['a2', 'a1'],
        ['b2', 'b1'],
      ]);
    },
  );

  it.concurrent(
    'take a bounded number of locks, and a commit waits for an earlier one of its key',
    async () => {
      const { boot, rows } = await scene();
      const { send, commit } = await boot({ relay: false });
      const many = await begin();
      for (const key of numbers(300)) await send(many.client, 'many', { orderingKey: key });
      await many.client.query('SET CONSTRAINTS ALL IMMEDIATE');
      const {
        rowCount,
        rows: [{ pid }],
      } = await many.client.query(
        `SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()`,
      );
      const second = commit('second', { orderingKey: '5' });
      const waiting = `SELECT FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))`;
      await until(async () => (await pool().query(waiting, [pid])).rowCount);
      await send(many.client, 'still first', { orderingKey: '5' });
      await many.commit();
      await second;

      expect(rowCount).toBeLessThanOrEqual(256);
      expect((await rows()).slice(-2).map(({ text }) => text)).toEqual(['still first', 'second']);
    },
  );

  it.concurrent('let other messages pass a long run of one key', async () => {
    const { name, boot, arrived } = await scene();
    const { template, commit } = await boot({ relay: false });
    const hot = numbers(1100);
    await inTransaction((transaction) =>
      template.convertAndSendAll('', name, hot, { transaction, orderingKey: 'hot' }),
    );
    await commit('other');
    await boot();

    const texts = await arrived.read(1101);
    expect(texts.indexOf('other')).toBeLessThan(100);
    expect(texts.filter((it) => it !== 'other')).toEqual(hot);
  });

  it.concurrent.each([1, 2, 3])(
    'hold with three relays, overlapping writers and refusals (seed %i)',
    async (seed) => {
      const { name, boot, arrived, emptied } = await scene();
      const apps = [await boot(), await boot(), await boot()];
      const step = fc.record({
        writer: fc.nat(3),
        action: fc.constantFrom(
          'send',
          'send',
          'send',
          'list',
          'commit',
          'commit',
          'rollBack',
          'refused',
          'mend',
        ),
        key: fc.constantFrom('a', 'b', 'c', 'd', undefined),
      });
      const expected: string[] = [];
      const open = new Map<number, Awaited<ReturnType<typeof begin>> & { texts: string[] }>();
      const channel = await harness.raw();
      await channel.assertExchange(name, 'direct');
      await channel.bindQueue(name, name, 'bound');
      let [count, mended] = [0, 0];
      const mend = async () => {
        await channel.bindQueue(name, name, `unbound ${mended++}`);
        await apps[0]!.outbox.retry();
      };

      for (const { writer, action, key } of fc.sample(step, { seed, numRuns: 150 })) {
        const it = open.get(writer) ?? { ...(await begin()), texts: [] };
        open.set(writer, it);
        if (action === 'mend') await mend();
        else if (action === 'commit' || action === 'rollBack') {
          open.delete(writer);
          await it[action]();
          if (action === 'commit') expected.push(...it.texts);
        } else {
          const texts = numbers(action === 'list' ? 40 : 1).map(() => `${key} ${count++}`);
          const routingKey = action === 'refused' ? `unbound ${mended}` : 'bound';
          const options = { transaction: it.client, orderingKey: key };
          await apps[writer % 3]!.template.convertAndSendAll(name, routingKey, texts, options);
          it.texts.push(...texts);
        }
      }
      for (const it of open.values()) await it.rollBack();
      await mend();
      await emptied();
      await until(() => new Set(arrived.texts()).size >= expected.length);

      const firstArrivals = [...new Set(arrived.texts())];
      expect(firstArrivals.toSorted()).toEqual(expected.toSorted());
      for (const key of ['a ', 'b ', 'c ', 'd ']) {
        const ofKey = (text: string) => text.startsWith(key);
        expect(firstArrivals.filter(ofKey)).toEqual(expected.filter(ofKey));
      }
    },
  );
});

describe('a delayed message', () => {
  it.concurrent('waits in the table, joins its key when due, and can be cancelled until then', async () => {
    const { boot, arrived, emptied } = await scene();
    const { outbox, commit } = await boot({ pollInterval: HOUR });
    await commit('never', { delay: 90 * 24 * HOUR, messageId: 'never', orderingKey: 'k' });
    await commit('now', { messageId: 'now', orderingKey: 'k' });
    const start = Date.now();
    await commit('soon', { delay: 300, messageId: 'soon', orderingKey: 'k' });

    expect(await arrived.read(2)).toEqual(['now', 'soon']);
    expect(Date.now() - start).toBeGreaterThanOrEqual(300);
    const { client: transaction, rollBack } = await begin();
    expect(await outbox.cancel('never', { transaction })).toBe(true);
    await rollBack();
    await expect(outbox.cancel('never', { transaction: undefined })).rejects.toThrow(
      'not an open transaction',
    );
    await expect(outbox.cancel('never', transaction as any)).rejects.toThrow('is { transaction }');
    expect([await outbox.cancel('never'), await outbox.cancel('never'), await outbox.cancel('soon')]).toEqual(
      [true, false, false],
    );
    await emptied();
  });

  it.concurrent('arrives exactly if cancel says false, also when that races the relay', async () => {
    const { boot, arrived, emptied } = await scene();
    const { outbox, commit } = await boot();
    await commit('locked', { delay: HOUR, messageId: 'locked' });
    const cancelled = await Promise.all(
      numbers(30).map(async (messageId, n) => {
        await commit(messageId, { delay: 40, messageId });
        await sleep(n * 4);
        return outbox.cancel(messageId);
      }),
    );
    await outbox.cancel('locked');
    await emptied();
    await commit('end');
    await arrived.first(({ content }) => content.toString() === 'end');

    expect(new Set(arrived.texts())).toEqual(
      new Set([...numbers(30).filter((_, n) => !cancelled[n]), 'end']),
    );
  });

  it.concurrent(
    'holds up nothing while it is being cancelled, and is sent if that is rolled back',
    async () => {
      const { boot, arrived } = await scene();
      const { outbox, commit } = await boot({ relay: false });
      await commit('kept', { delay: 1, messageId: 'kept' });
      await commit('other', { delay: 2 });
      const { client: transaction, rollBack } = await begin();
      expect(await outbox.cancel('kept', { transaction })).toBe(true);
      await boot();

      expect(await arrived.read(1)).toEqual(['other']);
      await rollBack();
      expect(await arrived.read(2)).toEqual(['other', 'kept']);
    },
  );
});

describe('a message that the broker refuses', () => {
  it.concurrent('holds up only its key, shows in health, and can be retried and discarded', async () => {
    const { name, boot, arrived, emptied } = await scene();
    const { outbox, template, health, commit } = await boot();
    await commit('a1', { orderingKey: 'a', messageId: 'a1' }, `${name}.missing`);
    await inTransaction((transaction) =>
      template.convertAndSend('no such exchange', '', 'b1', {
        transaction,
        orderingKey: 'b',
        messageId: 'b1',
      }),
    );
    await commit('c1', { orderingKey: 'c', messageId: 'c1', userId: 'somebody else' });
    await commit('dropped', { mandatory: false }, `${name}.missing`);
    for (const key of ['a', 'b', 'c', 'd']) await commit(`${key}2`, { orderingKey: key });

    expect(await arrived.read(1)).toEqual(['d2']);
    await until(async () => (await outbox.refused()).length === 3);
    expect(await outbox.refused({ limit: 2 })).toMatchObject([
      {
        messageId: 'a1',
        orderingKey: 'a',
        error: expect.stringMatching(/^UNROUTABLE/),
        body: Buffer.from('a1'),
      },
      { messageId: 'b1', exchange: 'no such exchange', error: expect.stringMatching(/^EXCHANGE_NOT_FOUND/) },
    ]);
    expect(await health.report()).toMatchObject({
      status: 'degraded',
      problems: [expect.stringContaining('refused 3')],
      outboxes: [{ refused: 3 }],
    });
    expect(await outbox.cancel('b1')).toBe(false);

    expect([await outbox.discard('b1'), await outbox.discard('b1')]).toEqual([true, false]);
    expect(await arrived.read(2)).toEqual(['d2', 'b2']);
    await pool().query(`DELETE FROM ${name} WHERE message_id = 'c1'`);
    expect(await arrived.read(3)).toEqual(['d2', 'b2', 'c2']);
    await pool().query(`UPDATE ${name} SET due_at = now() + interval '1 hour' WHERE message_id = 'a1'`);
    const mended = await listen(`${name}.missing`);
    await outbox.retry('a1');
    expect([await mended.read(1), await arrived.read(4)]).toEqual([['a1'], ['d2', 'b2', 'c2', 'a2']]);
    await emptied();
    expect(await health.report()).toMatchObject({ status: 'up', outboxes: [{ refused: 0, oldestAge: 0 }] });
  });

  it.concurrent('can be deleted by hand while the next message of its key arrives', async () => {
    const { name, boot, arrived, emptied } = await scene();
    const { app, outbox, commit } = await boot();
    await commit('refused', { orderingKey: 'k' }, `${name}.missing`);
    await until(async () => (await outbox.status()).refused);
    await pool().query(`UPDATE ${name} SET due_at = now() + interval '1 hour'`);
    const byHand = await begin();
    await byHand.client.query(`DELETE FROM ${name}`);
    await commit('next', { orderingKey: 'k' });
    await app.close();
    await byHand.commit();

    await boot();

    await emptied();
    expect(await arrived.read(1)).toEqual(['next']);
  });

  it.concurrent('is tried again by itself, after a longer wait each time', async () => {
    const { name, boot } = await scene();
    const { outbox, commit } = await boot();
    await commit('x', {}, `${name}.missing`);
    const after = (attempts: number) =>
      until(async () => (await outbox.refused()).find((it) => it.attempts === attempts));
    const [first, second] = [await after(1), await after(2)];
    expect(+second.nextAttemptAt - +first.nextAttemptAt).toBeGreaterThanOrEqual(2000);
  });
});

describe('the relay', () => {
  it.concurrent('rides out a broker that is silent and then away, with no attempt used', async () => {
    const { boot, arrived, rows, emptied } = await scene();
    const proxy = await proxyFor(harness);
    const { outbox, commit } = await boot({ maxAge: 100 }, { urls: proxy.url, template: { timeout: 600 } });
    proxy.stall();
    await commit('1', { orderingKey: 'k' });
    await commit('2', { orderingKey: 'k' });
    await until(async () => (await rows())[0].state === 'postponed');
    proxy.refuse();
    proxy.cut();
    await until(async () => (await outbox.status()).oldestAge > 1200);

    expect(await outbox.status()).toMatchObject({
      refused: 0,
      problems: [expect.stringContaining('has waited')],
    });
    proxy.resume();
    proxy.accept();
    await emptied();
    expect(await arrived.read(2)).toEqual(['1', '2']);
  });

  it.concurrent('sends nothing twice when a confirm comes after its round', async () => {
    const { boot, arrived, rows, emptied } = await scene();
    const proxy = await proxyFor(harness);
    const { commit } = await boot({}, { urls: proxy.url });
    proxy.stall();
    await commit('1', { orderingKey: 'k' });
    await until(async () => (await rows())[0].state === 'postponed');
    const other = await boot();
    await other.commit('2', { orderingKey: 'k' });
    await other.commit('free');
    await arrived.take(1);
    proxy.resume();
    await emptied();

    expect(await arrived.read(3)).toEqual(['free', '1', '2']);
  });

  it.concurrent('takes over from a frozen instance, which then warns of duplicates', async () => {
    const { boot, arrived, emptied } = await scene();
    const freezing = freezingPool();
    const { commit } = await boot({ pool: freezing, timeout: 700, pollInterval: HOUR });
    await commit('1', { orderingKey: 'k', messageId: 'one' });
    await freezing.frozen;
    const other = await boot();
    await other.commit('2', { orderingKey: 'k' });
    await emptied();
    freezing.thaw();

    expect(await arrived.read(3)).toEqual(['1', '1', '2']);
    expect(arrived.items[1]!.properties.messageId).toBe('one');
    await harness.logs.first((line) => line.includes('lost its transaction'));
  });

  it.concurrent('reads a backlog of large bodies a few at a time', async () => {
    const { name, boot, rows } = await scene();
    const { template } = await boot({ relay: false });
    const bodies = numbers(12).map((n) => Buffer.alloc(2 ** 20, n));
    await inTransaction((transaction) => template.convertAndSendAll('', name, bodies, { transaction }));
    const published = new Inbox();
    const outbox = new PostgresOutbox({ pool: pool(), table: name, source: (await rows())[0].source });
    harness.defer(() => outbox.close());
    const turns: number[] = [];
    await outbox.start({
      identity: '',
      canPublish: true,
      async publish({ body }) {
        published.push(body[0]);
        await sleep(0);
        turns.push(published.items.length);
        return undefined;
      },
    });
    await until(() => turns.length === 12);
    expect(new Set(turns)).toEqual(new Set([4, 8, 12]));
  });

  it.concurrent('does not send a row again and again while it cannot delete it', async () => {
    const { name, boot, arrived, emptied } = await scene();
    await (await boot({ relay: false })).commit('once');
    await pool().query(`CREATE ROLE ${name} LOGIN; GRANT SELECT, INSERT, UPDATE ON ${name} TO ${name}`);
    const { outbox, commit } = await boot({ connectionString: url().replace('//postgres@', `//${name}@`) });
    await until(async () => (await outbox.status()).problems.some((it) => it.includes('permission denied')));

    await pool().query(`GRANT DELETE ON ${name} TO ${name}`);
    await emptied();
    await commit('delayed', { delay: 1, orderingKey: 'k' });

    expect(await arrived.read(2)).toEqual(['once', 'delayed']);
  });

  it.concurrent('has its table created only once by instances that boot together', async () => {
    const { name, boot } = await scene();
    const creations: string[] = [];
    async function connect() {
      const client = await pool().connect();
      const query = (statement: any, values?: unknown[]) => {
        if (String(statement).startsWith('CREATE TABLE')) creations.push(name);
        return client.query(statement, values);
      };
      return { query, release: (destroy?: boolean) => client.release(destroy) };
    }
    await Promise.all(numbers(4).map(() => boot({ pool: { connect }, relay: false })));
    expect(creations).toEqual([name]);
  });

  it.concurrent.each([
    ['leaves all values as text', { types: { getTypeParser: () => String } }],
    ['asks for binary results', { binary: true }],
  ])('works on a pool that %s', async (_, config) => {
    const { name, boot, arrived, emptied } = await scene();
    const own = new pg.Pool({ connectionString: url(), ...(config as object) });
    harness.defer(() => own.end());
    const { commit, outbox } = await boot({ pool: own });
    const body = Buffer.from(Array.from({ length: 256 }, (_, n) => n));
    await commit(body, { messageId: 'refused', mandatory: null as any }, `${name}.missing`);
    await commit('dropped', { mandatory: false }, `${name}.missing`);
    await commit(body, { delay: 1, orderingKey: 'é' });

    expect((await arrived.take(1))[0]!.content).toEqual(body);
    await until(async () => (await outbox.status()).refused === 1);
    const [refused] = await outbox.refused();
    expect(refused).toMatchObject({ messageId: 'refused', body });
    expect(Math.abs(+refused!.queuedAt - Date.now())).toBeLessThan(HOUR);
    expect([await outbox.retry(), await outbox.discard('refused')]).toEqual([1, true]);
    await emptied();
  });

  it.concurrent('takes no confirm of a lost row for that of a new row with the same id', async () => {
    const { name, boot, arrived, emptied } = await scene();
    const { commit, send } = await boot({ relay: false });
    await commit('lost');
    await pool().query(`CREATE ROLE ${name} LOGIN; GRANT SELECT, INSERT, UPDATE ON ${name} TO ${name}`);
    const { outbox } = await boot({ connectionString: url().replace('//postgres@', `//${name}@`) });
    await until(async () => (await outbox.status()).problems.some((it) => it.includes('permission denied')));

    // As after a crash of the server with synchronous_commit off.
    await inTransaction(async (client) => {
      await client.query(`DELETE FROM ${name}; ALTER SEQUENCE ${name}_id_seq RESTART`);
      await client.query(`GRANT DELETE ON ${name} TO ${name}`);
      await send(client, 'new');
    });
    await emptied();
    await commit('end');

    await arrived.first(({ content }) => content.toString() === 'end');
    expect(arrived.texts()).toEqual(['lost', 'new', 'end']);
  });

  it.concurrent('boots with its database down, and creates the table when that is back', async () => {
    const { name, boot, arrived } = await scene();
    const proxy = await startProxy(url());
    harness.defer(() => proxy.stop());
    proxy.refuse();
    const { health, commit } = await boot({ connectionString: proxy.url });
    expect(await health.report()).toMatchObject({
      status: 'degraded',
      problems: [expect.stringContaining('cannot be read')],
    });
    await expect(commit('early')).rejects.toMatchObject({ code: 'OUTBOX_FAILED', cause: { code: '42P01' } });

    proxy.accept();
    await until(async () => (await health.report()).status === 'up');
    await commit('1');
    await arrived.take(1);
    await inTransaction((client) => client.query(`TRUNCATE ${name} RESTART IDENTITY`));
    await commit('2');
    expect(await arrived.read(2)).toEqual(['1', '2']);
  });

  it.concurrent('publishes and cancels what an instance with other credentials wrote', async () => {
    const { boot, arrived } = await scene();
    const urls = Object.assign(new URL(harness.url), { username: 'revoked' }).href;
    const earlier = await boot({}, { urls, startup: 'background' });
    await earlier.commit('waiting');
    await earlier.commit('delayed', { delay: HOUR, messageId: 'delayed' });
    await earlier.app.close();

    const { outbox } = await boot();

    expect(await outbox.cancel('delayed')).toBe(true);
    expect(await arrived.read(1)).toEqual(['waiting']);
  });

  it.concurrent('keeps health degraded, and not down, while the broker is away', async () => {
    const { name, boot } = await scene();
    @Injectable()
    class Listener {
      @RabbitListener({ queues: new Queue(`${name}.in`) })
      handle() {}
    }
    const proxy = await proxyFor(harness);
    const withOutbox = await boot({}, { urls: proxy.url }, [Listener]);
    const without = await harness.boot([Listener], { urls: proxy.url });
    proxy.refuse();
    proxy.cut();
    const statusOf = async ({ health }: typeof without) =>
      until(async () => {
        const { status, problems } = await health.report();
        return problems.length === 3 && status;
      });

    expect([await statusOf(withOutbox), await statusOf(without)]).toEqual(['degraded', 'down']);
  });

  it.concurrent("leaves another source's rows alone, and reports them if nothing relays them", async () => {
    const { name, boot, arrived, rows } = await scene();
    await (await boot({ relay: false, source: 'billing' })).commit('theirs');
    const { outbox, commit } = await boot({ maxAge: 20 });
    await commit('ours');
    await until(async () => (await rows()).length === 1);

    expect(await arrived.read(1)).toEqual(['ours']);
    const source = 'billing';
    await until(async () => (await outbox.status()).problems.some((it) => it.includes(`"${source}"`)));
    await boot({ source, table: name });
    expect(await arrived.read(2)).toEqual(['ours', 'theirs']);
    await expect(harness.boot([], { outbox })).rejects.toThrow('has been started before');
  });

  it.concurrent(
    'runs on a table from its migration, whatever its name, and empties it at shutdown',
    async () => {
      const { boot, arrived, rows } = await scene();
      const table = `Sales.o"ut$$box`;
      await pool().query(`CREATE SCHEMA "Sales"; ${PostgresOutbox.migration(table).repeat(2)}`);
      const { app } = await boot({ table, createTable: false, pollInterval: HOUR });
      await (await boot({ table, createTable: false, relay: false })).commit('last', { orderingKey: 'k' });

      await app.close();

      expect(await rows(`"Sales"."o""ut$$box"`)).toEqual([]);
      expect(await arrived.read(1)).toEqual(['last']);
    },
  );

  it.concurrent('publishes outside the context of whoever booted the app or sent', async () => {
    const { boot, arrived } = await scene();
    const request = new AsyncLocalStorage<string>();
    const seen: unknown[] = [];
    const useValue = {
      send: () => void seen.push(request.getStore()),
      attempt: (_: unknown, run: any) => run(),
    };
    const { commit } = await request.run('boot', () =>
      boot({}, {}, [{ provide: RABBIT_INSTRUMENTATION, useValue }]),
    );
    await request.run('request', () => commit('x'));
    await arrived.take(1);
    expect(seen).toEqual([undefined]);
  });
});

// Not beside the others, since the SDK is global.
it("continues a request's trace through a delay and a pack, and reports gauges", async () => {
  const sdk = startSdk();
  harness.defer(stopSdk);
  const { name, boot } = await scene();
  const queue = `${name}.in`;
  @Injectable()
  class Listener {
    @RabbitListener({ queues: new Queue(queue) })
    handle() {}
  }
  const { template, outbox, commit } = await boot({}, {}, [Listener], { imports: [RabbitTelemetryModule] });

  await trace.getTracer('app').startActiveSpan('request', async (span) => {
    await inTransaction((transaction) =>
      template.convertAndSendAll('', queue, ['a', 'b'], { transaction, pack: 2, delay: 20, orderingKey: 1 }),
    );
    span.end();
  });
  await until(() => sdk.spans().length === 5);

  const sent = `request > create ${queue} > send ${queue}`;
  const processed = `${sent} > process ${queue}`;
  expect(paths(sdk.spans())).toEqual(['request', `request > create ${queue}`, sent, processed, processed]);
  expect((await sdk.collect())['messaging.client.sent.messages']).toHaveLength(1);

  await commit('x', {}, `${name}.missing`);
  await until(async () => (await outbox.status()).refused);
  const gauges = await sdk.collect();
  expect(gauges).toMatchObject({
    'warren.outbox.refused': [{ value: 1 }],
    'warren.outbox.problems': [{ value: 1 }],
  });
  expect(gauges['warren.outbox.age']![0].value).toBeGreaterThan(0);
});

// Not beside the others, since it runs on the event loop.
it('runs on PGlite, and leaves the app its one connection while the broker is silent or away', async () => {
  const { name, boot, arrived } = await scene();
  const [proxy, embedded] = [await proxyFor(harness), new EmbeddedPool()];
  harness.defer(() => embedded.end());
  const { send, health } = await boot({ pool: embedded }, { urls: proxy.url });
  const commit = async (text: string, options = {}) => {
    const client = await embedded.connect();
    await client.query('BEGIN');
    await send(client, text, { orderingKey: 'k', ...options });
    await client.query('COMMIT').finally(() => client.release());
  };

  proxy.stall();
  await commit('1');
  await until(
    async () => (await embedded.query(`SELECT FROM ${name} WHERE state = 'postponed'`)).rows.length,
  );
  await commit('2');
  proxy.refuse();
  proxy.cut();
  await until(async () => (await health.report()).status === 'degraded');
  await commit('3', { delay: 1 });
  proxy.resume();
  proxy.accept();

  expect(await arrived.read(3)).toEqual(['1', '2', '3']);
});
