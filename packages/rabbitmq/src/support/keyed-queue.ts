import { isThenable, type MaybePromise } from './maybe-promise.js';

/** Runs tasks of one key one after another, and tasks of different keys at once. */
export class KeyedQueue {
  private readonly tails = new Map<string, Promise<unknown>>();

  run<T>(key: string, task: () => MaybePromise<T>): MaybePromise<T> {
    const result = this.tails.get(key)?.then(task) ?? task();
    if (!isThenable(result)) return result;
    const forget = (): void => {
      if (this.tails.get(key) === tail) this.tails.delete(key);
    };
    const tail = (result as Promise<T>).then(forget, forget);
    this.tails.set(key, tail);
    return result;
  }
}
