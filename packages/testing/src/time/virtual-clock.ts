import type { Clock } from 'nestjs-warren';
import { Timeline } from './timeline.js';
import type { TaskQueue } from './task-queue.js';

/** The kit's time. It stands still until a test waits. */
export class VirtualClock implements Clock {
  /** Retries, delays and batches, which `idle()` skips. */
  readonly waits = new Timeline();
  /** The app's own TTLs. Only `advance()` moves it, so that skipping a retry expires no bystander. */
  readonly lifetimes = new Timeline();
  /** Handlers that have begun and not ended. */
  running = 0;
  private readonly start = Date.now();

  constructor(private readonly tasks: TaskQueue) {}

  now(): number {
    return this.start + this.waits.now;
  }

  timeIn(ms: number): number {
    return this.now() + ms;
  }

  sleep(ms: number, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      if (ms <= 0 || signal?.aborted) return this.tasks.later(resolve);
      const end = (): void => {
        cancel();
        signal?.removeEventListener('abort', end);
        resolve();
      };
      // Whole milliseconds, since sums of fractions would miss the end of an `advance()` by a rounding error.
      const cancel = this.waits.at(this.waits.now + Math.ceil(ms), end);
      signal?.addEventListener('abort', end);
      this.tasks.noteActivity();
    });
  }

  hold(work: PromiseLike<unknown>): void {
    const release = (): void => {
      this.running--;
      this.tasks.noteActivity();
    };
    this.running++;
    work.then(release, release);
  }

  skip(ms: number, timelines: readonly Timeline[]): void {
    for (const timeline of timelines) timeline.now += ms;
    for (const timeline of timelines) timeline.fireDue();
    this.tasks.noteActivity();
  }
}
