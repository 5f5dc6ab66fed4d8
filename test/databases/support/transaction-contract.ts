import { expect, it } from '@jest/globals';
import { startProxy, until } from '#servers';
import { freshClaim, noWork, startRun } from '../../idempotency/support/claims.js';
import type { Stage } from './stage.js';

/** What the idempotency store promises of `context.transaction`, whatever library that comes from. */
export function transactionContract(stage: Stage) {
  async function open(poolSize?: number, options = {}) {
    const library = await stage.open(poolSize);
    return { library, store: stage.storeOn(library, options) };
  }

  it("commits the handler's writes with the key, and rolls them back with it", async () => {
    const { library, store } = await open();
    const [kept, lost] = [freshClaim(), freshClaim()];
    const [good, bad] = [await startRun(store, kept), await startRun(store, lost)];
    await library.insert(good.transaction, 1);
    await library.insert(bad.transaction, 2);
    expect(await stage.entries()).toEqual([]);

    await good.succeed();
    await expect(bad.fail()).rejects.toThrow('The work failed');

    expect(await stage.entries()).toEqual([1]);
    expect(await store.runBatch([kept, lost], noWork)).toEqual([{ status: 'duplicate' }, { status: 'ran' }]);
  });

  it('lets a nested transaction fail alone', async () => {
    const { library, store } = await open();
    const run = await startRun(store, freshClaim());

    await library.nested(run.transaction, async (nested) => library.insert(nested, 1));
    const failing = library.nested(run.transaction, async (nested) => {
      await library.insert(nested, 2);
      await library.raw(nested, 'SELECT 1 / 0');
    });
    await expect(failing).rejects.toThrow();
    await run.succeed();

    expect(await stage.entries()).toEqual([1]);
  });

  it("refuses a handler's own COMMIT", async () => {
    const { library, store } = await open();
    const run = await startRun(store, freshClaim());
    await library.insert(run.transaction, 1);

    await expect(library.raw(run.transaction, 'COMMIT AND CHAIN')).rejects.toThrow();

    await expect(run.fail()).rejects.toThrow('The work failed');
    expect(await stage.entries()).toEqual([]);
  });

  it('fails when the handler swallowed an SQL error, which turns the commit into a rollback', async () => {
    const { library, store } = await open();
    const claim = freshClaim();
    const run = await startRun(store, claim);
    await library.insert(run.transaction, 1);
    await expect(library.raw(run.transaction, 'SELECT 1 / 0')).rejects.toThrow();

    const error = await run.succeed().catch((it) => it);

    // Drizzle wraps it.
    expect(`${error.message} ${error.cause}`).toContain('rolled the transaction back');
    expect(await stage.entries()).toEqual([]);
    expect(await store.runOnce(claim, noWork)).toEqual({ status: 'ran' });
  });

  it.each(['fail', 'succeed'] as const)(
    "refuses a handle after %s(), when its connection is in another's transaction",
    async (end) => {
      const { library, store } = await open(1);
      const late = await startRun(store, freshClaim());
      await Promise.allSettled([late[end]()]);
      const next = await startRun(store, freshClaim());

      await expect(async () => library.insert(late.transaction, 1)).rejects.toThrow();

      await next.succeed();
      expect(await stage.entries()).toEqual([]);
    },
  );

  it('keeps nothing of a timed-out handler that goes on writing, also from a nested transaction', async () => {
    const { library, store } = await open(1);
    const run = await startRun(store, freshClaim());
    let written = 0;
    const writing = library.nested(run.transaction, async (nested) => {
      for (;;) await library.insert(nested, ++written);
    });
    const stopped = expect(writing).rejects.toThrow();
    await until(() => written > 2);

    await expect(run.fail()).rejects.toThrow('The work failed');
    await store.runOnce(freshClaim(), noWork);

    await stopped;
    expect(await stage.entries()).toEqual([]);
  });

  it('fails a statement that takes longer than queryTimeout', async () => {
    const { library, store } = await open(1, { queryTimeout: 300 });
    const slow = async (handle: unknown) => library.raw(handle, 'SELECT pg_sleep(5)').then(noWork);

    await expect(store.runOnce(freshClaim(), slow)).rejects.toThrow();

    expect(await store.runOnce(freshClaim(), noWork)).toEqual({ status: 'ran' });
  });

  it('fails a run whose connection is cut or goes silent, and then goes on', async () => {
    const proxy = await startProxy(stage.url());
    const library = await stage.open(10, proxy.url);
    stage.defer(() => proxy.stop());
    const store = stage.storeOn(library, { timeout: 700 });

    const cut = await startRun(store, freshClaim());
    await library.insert(cut.transaction, 1);
    proxy.cut();
    await expect(cut.succeed()).rejects.toThrow();

    const silent = await startRun(store, freshClaim());
    proxy.stall();
    await Promise.all([
      expect(silent.succeed()).rejects.toThrow(),
      expect(store.runOnce(freshClaim(), noWork)).rejects.toThrow(),
    ]);
    proxy.resume();

    expect(await store.runOnce(freshClaim(), noWork)).toEqual({ status: 'ran' });
    expect(await stage.entries()).toEqual([]);
  });

  it.each([2, 10])(
    'cannot exhaust a pool of %i when handlers of two stores also query outside',
    async (size) => {
      const { library, store } = await open(size);
      const stores = [store, stage.storeOn(library, { table: 'other' })];

      await Promise.all(
        Array.from({ length: 24 }, (_, n) =>
          stores[n % 2]!.runOnce(freshClaim(), async (handle) => {
            await library.raw(library.outside, 'SELECT 1');
            await library.insert(handle, n);
            return undefined;
          }),
        ),
      );

      expect(await stage.entries()).toHaveLength(24);
    },
  );

  it('holds no transaction open after close(), and leaves the pool usable', async () => {
    const { library, store } = await open(1);
    const stuck = await startRun(store, freshClaim());
    await library.insert(stuck.transaction, 1);

    await store.close();

    await library.insert(library.outside, 2);
    await expect(stuck.succeed()).rejects.toMatchObject({ code: 'CLOSED' });
    expect(await stage.entries()).toEqual([2]);
  });

  it('deletes expired keys', async () => {
    const { store } = await open(1, { table: 'expiring' });
    await store.runBatch([freshClaim(1), freshClaim(1), freshClaim()], noWork);
    await stage.sql('SELECT pg_sleep(0.002)');
    expect(await store.removeExpired()).toBe(2);
  });
}
