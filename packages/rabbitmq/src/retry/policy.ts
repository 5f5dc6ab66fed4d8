import type { MessageRecoverer } from './recoverers.js';

/** An error class, or a predicate on errors. */
export type ErrorMatcher = (abstract new (...args: never[]) => Error) | ((error: unknown) => boolean);

/** A recoverer, or the class of a provider that is one. */
export type RecovererSource = MessageRecoverer | (abstract new (...args: never[]) => MessageRecoverer);

/** How a listener retries. `RetryInterceptorBuilder` builds one. */
export interface RetryPolicy {
  /** `stateless` waits in the process and keeps order; `stateful` waits in the broker and holds no slot. */
  mode: 'stateless' | 'stateful';
  /** Calls in all, the first included. */
  maxAttempts: number;
  initialInterval: number;
  multiplier: number;
  maxInterval: number;
  /** Only errors that match one of these are retried. All are, by default. */
  retryOn?: readonly ErrorMatcher[];
  recoverer?: RecovererSource;
}

export const DEFAULT_RETRY: RetryPolicy = {
  mode: 'stateful',
  maxAttempts: 3,
  initialInterval: 1000,
  multiplier: 2,
  maxInterval: 10_000,
};

/** A policy that never gives up, with waits that at least double until they reach a minute. */
export function withoutLimit(policy: RetryPolicy): RetryPolicy {
  if (policy.maxAttempts === Infinity) return policy;
  return {
    ...policy,
    maxAttempts: Infinity,
    initialInterval: Math.max(policy.initialInterval, 1),
    multiplier: Math.max(policy.multiplier, 2),
    maxInterval: Math.max(policy.maxInterval, 60_000),
  };
}

/** The wait after attempt number `attempt`. Whole milliseconds and no jitter: each value is a queue. */
export function waitAfter(policy: RetryPolicy, attempt: number): number {
  const { initialInterval, multiplier, maxInterval } = policy;
  return initialInterval && Math.round(Math.min(maxInterval, initialInterval * multiplier ** (attempt - 1)));
}

/** The different waits of a policy, or the first `most` of them. */
export function distinctWaits(policy: RetryPolicy, most: number): number[] {
  const waits = new Set<number>();
  const grows = policy.multiplier > 1 && policy.initialInterval > 0;
  for (let attempt = 1; attempt < Math.min(policy.maxAttempts, 100_000) && waits.size < most; attempt++) {
    waits.add(waitAfter(policy, attempt));
    if (!grows || waits.has(policy.maxInterval)) break;
  }
  return [...waits];
}

export function isWorthRetrying({ retryOn }: RetryPolicy, error: unknown): boolean {
  const matches = (matcher: ErrorMatcher): boolean => {
    const isErrorClass =
      matcher.name === 'Error' || typeof (matcher.prototype as Error | undefined)?.name === 'string';
    return isErrorClass ? error instanceof matcher : (matcher as (error: unknown) => boolean)(error);
  };
  try {
    return retryOn?.some(matches) ?? true;
  } catch {
    // A predicate that cannot read this error did not ask for it.
    return false;
  }
}
