/** Collects what handlers see, so that a test can wait for it. */
export class Inbox<T = any> {
  readonly items: T[] = [];
  private waiters: (() => void)[] = [];

  readonly push = (item: T): void => {
    this.items.push(item);
    for (const wake of this.waiters.splice(0)) wake();
  };

  /** Resolves with the first `count` items. */
  async take(count: number): Promise<T[]> {
    while (this.items.length < count) await new Promise<void>((wake) => this.waiters.push(wake));
    return this.items.slice(0, count);
  }

  async first(matches: (item: T) => unknown = () => true): Promise<T> {
    for (let index = 0; ; index++) {
      if (index === this.items.length) await this.take(index + 1);
      if (matches(this.items[index]!)) return this.items[index]!;
    }
  }
}

/** A promise that the test resolves, to hold a handler. */
export function gate() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}
