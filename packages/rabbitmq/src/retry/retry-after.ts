import { fromDigits } from '../support/text.js';
import { LONGEST_TIMER } from '../support/time.js';

const SHORTEST_WAIT = 128;

/** Thrown by a handler, it has the message tried again no sooner than `delay` milliseconds later, with no attempt used. */
export class RetryAfterError extends Error {
  override readonly name: string = 'RetryAfterError';
  readonly code = 'RETRY_AFTER';

  constructor(
    readonly delay: number,
    message = `The handler asked for a retry after ${delay} ms.`,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** Nothing for any other error, nor for a delay that is no number or over 24 days: that is an ordinary failure. */
export function askedWait(error: unknown): number | undefined {
  const { code, delay } = (error ?? {}) as Partial<RetryAfterError>;
  const wait = code === 'RETRY_AFTER' ? fromDigits(delay) : undefined;
  // A date that has just passed gives a negative delay, which must not become a hot loop.
  return typeof wait === 'number' && wait <= LONGEST_TIMER
    ? Math.max(SHORTEST_WAIT, Math.ceil(wait))
    : undefined;
}

/** Each wait in the broker is a queue, so those that handlers ask for are rounded up to a power of two. */
export const roundedWait = (wait: number): number => 2 ** Math.ceil(Math.log2(wait));
