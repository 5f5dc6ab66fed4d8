import { setTimeout as delay } from 'node:timers/promises';
import { onAbort } from './abort.js';
import { ignore } from './maybe-promise.js';

/** Node fires a longer timer at once. */
export const LONGEST_TIMER = 2 ** 31 - 1;

/** The time that retries, delays and batches wait by, which the test kit replaces. */
export interface Clock {
  now(): number;
  /** The first value of `now` at which `ms` have surely passed. */
  timeIn(ms: number): number;
  /** A time that never jumps, for measuring waits. `now` by default. */
  monotonic?(): number;
  /** Keeps a virtual clock from skipping ahead while a handler runs. */
  hold?(work: PromiseLike<unknown>): void;
  /** Resolves after `ms`, or as soon as `signal` aborts. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
}

export const systemClock: Clock = {
  now: () => Date.now(),
  // Up to a millisecond of the present is cut off.
  timeIn: (ms) => Date.now() + ms + 1,
  monotonic: () => performance.now(),
  sleep: (ms, signal) => delay(ms, undefined, { signal }).catch(ignore),
};

/** A pause between background checks, which does not keep the process alive. It ends early if `signal` aborts. */
export function pauseInBackground(ms: number, signal: AbortSignal): Promise<void> {
  return delay(ms, undefined, { signal, ref: false }).catch(ignore);
}

export const timeOf = (clock: Clock): number => clock.monotonic?.() ?? clock.now();

/** The wait after `failures` failures in a row: doubling from 100 ms up to 3 s, with jitter. */
export function backoff(failures: number): number {
  return Math.min(3000, 50 * 2 ** failures) * (0.5 + Math.random() / 2);
}

/** Whether `work` ends, in either way, within `ms` and before `signal` aborts. Leaves no timer. */
export function endsWithin(ms: number, work: Promise<unknown>, signal?: AbortSignal): Promise<boolean> {
  return new Promise((resolve) => {
    const end = (inTime: boolean): void => {
      clearTimeout(timer);
      unsubscribe?.();
      resolve(inTime);
    };
    const timer = setTimeout(end, signal?.aborted ? 0 : Math.max(0, ms), false);
    const unsubscribe = signal && onAbort(signal, () => end(false));
    const ended = (): void => end(true);
    work.then(ended, ended);
  });
}

/** Settles as `work` does if `endsWithin` says yes, and otherwise rejects with `timeoutError()`. */
export async function withTimeout<T>(
  ms: number,
  work: Promise<T>,
  timeoutError: () => Error,
  signal?: AbortSignal,
): Promise<T> {
  if (await endsWithin(ms, work, signal)) return work;
  throw timeoutError();
}

/** Lets something that dropped be restored at once, unless it keeps dropping as soon as it is up. */
export class FlapGuard {
  private upAt = 0;
  private flaps = 0;

  up(): void {
    this.upAt = performance.now();
  }

  /** Returns how long to wait before restoring. */
  down(): number {
    this.flaps = performance.now() - this.upAt < 1000 ? this.flaps + 1 : 0;
    return this.flaps > 3 ? backoff(2) : 0;
  }
}

/** The time that sends' deadlines run by. It is not the `Clock`, whose waits the test kit skips. */
export interface SendClock {
  now(): number;
  /** Returns the function that cancels the timer. */
  after(ms: number, fire: () => void): () => void;
}

export const realTime: SendClock = {
  now: () => performance.now(),
  after(ms, fire) {
    const timer = setTimeout(fire, ms);
    return () => clearTimeout(timer);
  },
};
