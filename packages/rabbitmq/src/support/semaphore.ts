import Denque from 'denque';

/** Slots handed out first come, first served. Taking a free one allocates nothing. */
export class Semaphore {
  private readonly waiting = new Denque<() => void>();

  constructor(private free: number) {}

  /** Takes a slot now and returns nothing, or returns the wait for one. */
  acquire(): Promise<void> | undefined {
    if (this.free === 0) return new Promise((resolve) => this.waiting.push(resolve));
    this.free--;
    return undefined;
  }

  release(): void {
    const next = this.waiting.shift();
    if (next) next();
    else this.free++;
  }
}
