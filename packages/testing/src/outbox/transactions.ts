import { AsyncLocalStorage } from 'node:async_hooks';
import type { IdempotencyStore } from 'nestjs-warren';
import { invalidOptions } from '../../../rabbitmq/src/internal.js';

/** Runs work as a part of one transaction, whose handle is `handle`. */
type Join = <T>(handle: unknown, work: () => Promise<T>) => Promise<T>;

/** What an outbox knows of a transaction. */
export interface Transaction {
  atEnd(effect: (committed: boolean) => void): void;
}

/** Stands for any transaction whose end the kit cannot see. */
export const COMMITTED: Transaction = { atEnd: (effect) => effect(true) };

class TrackedTransaction implements Transaction {
  handle: unknown;
  open = true;
  private readonly effects: ((committed: boolean) => void)[] = [];

  atEnd(effect: (committed: boolean) => void): void {
    this.effects.push(effect);
  }

  end(committed: boolean): void {
    this.open = false;
    for (const effect of this.effects.splice(0)) effect(committed);
  }
}

/** The transactions whose end the kit can see. */
export class Transactions {
  private readonly byOwnHandle = new WeakMap<object, TrackedTransaction>();
  /** For a store's handles, since tests share one mock among many transactions. */
  private readonly current = new AsyncLocalStorage<TrackedTransaction>();

  /** Commits if `outer` resolves. */
  async run<T>(outer: (join: Join, ownHandle: object) => Promise<T>): Promise<T> {
    const transaction = new TrackedTransaction();
    const ownHandle = {};
    const join: Join = (handle, work) => {
      transaction.handle = handle;
      return this.current.run(transaction, work);
    };
    this.byOwnHandle.set(ownHandle, transaction);
    try {
      const result = await outer(join, ownHandle);
      transaction.end(true);
      return result;
    } finally {
      transaction.end(false);
    }
  }

  /** Throws if `handle` cannot be an open transaction. */
  of(handle: unknown): Transaction {
    const current = this.current.getStore();
    const known = current?.handle === handle ? current : this.byOwnHandle.get(handle as object);
    if (typeof handle !== 'object' || handle === null || known?.open === false)
      throw invalidOptions('"transaction" is not an open transaction.');
    return known ?? COMMITTED;
  }

  /** Makes each of a store's runs such a transaction. With `giveHandle`, a store that has no handle gets one. */
  around(store: IdempotencyStore, giveHandle: boolean): IdempotencyStore {
    const runBatch = store.runBatch?.bind(store);
    const orNone = (own: object): object | undefined => (giveHandle ? own : undefined);
    return {
      runOnce: (claim, work) =>
        this.run((join, own) =>
          store.runOnce(claim, (handle = orNone(own)) => join(handle, () => work(handle))),
        ),
      runBatch:
        runBatch &&
        ((claims, work) =>
          this.run((join, own) =>
            runBatch(claims, (free, handle = orNone(own)) => join(handle, () => work(free, handle))),
          )),
      ready: store.ready?.bind(store),
      close: store.close?.bind(store),
    };
  }
}
