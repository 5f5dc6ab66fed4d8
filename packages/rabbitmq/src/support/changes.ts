import { onAbort } from './abort.js';

/** Wakes whoever waits for some state to change. */
export class Changes {
  private readonly watchers = new Set<() => void>();

  watch(watcher: () => void): void {
    this.watchers.add(watcher);
  }

  notify(): void {
    for (const watcher of this.watchers) watcher();
  }

  /** Resolves once `condition` holds or `signal` aborts. */
  until(condition: () => boolean, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const check = (): void => {
        if (!condition() && !signal?.aborted) return;
        this.watchers.delete(check);
        unsubscribe?.();
        resolve();
      };
      this.watch(check);
      const unsubscribe = signal && onAbort(signal, check);
      check();
    });
  }
}
