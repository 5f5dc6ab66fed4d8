/** Counts the messages of a run, and fails it on one that comes twice or does not belong. */
export class Tally {
  private readonly seen: Uint8Array;
  private readonly marks = new Map<number, () => void>();
  private count = 0;

  constructor(total: number) {
    this.seen = new Uint8Array(total);
  }

  add(index: number): void {
    if (this.seen[index] !== 0) return fail(`Message ${index} came twice, or was never sent.`);
    this.seen[index] = 1;
    this.marks.get(++this.count)?.();
  }

  /** Runs `read` inside the `add` that reaches `count`, so that no other message slips in before a clock is read. */
  at<T>(count: number, read: () => T): Promise<T> {
    return new Promise((resolve) => {
      if (this.count >= count) resolve(read());
      else this.marks.set(count, () => resolve(read()));
    });
  }
}

/** Ends the process. A throw in a handler would only make the contender retry. */
export function fail(reason: string): never {
  console.error(reason);
  process.exit(1);
}
