import { setTimeout as sleep } from 'node:timers/promises';

export interface UntilOptions {
  /** Milliseconds; 20 s by default. */
  timeout?: number;
  /** Completes "waiting for ..." in the error. */
  what?: string;
}

type Falsy = false | 0 | '' | null | undefined;

const LONGEST_PAUSE = 100;
const EXPIRED = Symbol('expired');

/**
 * Polls for a state that gives no event, and resolves to the condition's first truthy value.
 * A condition that throws is asked again; its last error is the cause of the timeout.
 */
export async function until<T>(
  condition: () => T | Falsy | Promise<T | Falsy>,
  { timeout = 20_000, what = condition.toString() }: UntilOptions = {},
): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const deadline = new Promise<typeof EXPIRED>((resolve) => (timer = setTimeout(resolve, timeout, EXPIRED)));
  let cause: unknown;
  const ask = async () => {
    try {
      return await condition();
    } catch (error) {
      cause = error;
      return undefined;
    }
  };

  try {
    for (let pause = 5; ; pause = Math.min(pause * 2, LONGEST_PAUSE)) {
      const value = await Promise.race([deadline, ask()]);
      if (value === EXPIRED) throw new Error(`Gave up after ${timeout} ms waiting for ${what}`, { cause });
      if (value) return value as T;
      await sleep(pause);
    }
  } finally {
    clearTimeout(timer);
  }
}
