import { DEFAULT_RETRY, type ErrorMatcher, type RecovererSource, type RetryPolicy } from './policy.js';

/** Builds a listener's `retry` option with Spring's method names. Each call returns a new builder. */
export class RetryInterceptorBuilder {
  private constructor(private readonly policy: RetryPolicy) {}

  /** Waits in the process, holding the delivery, so order is kept. */
  static stateless(): RetryInterceptorBuilder {
    return new RetryInterceptorBuilder({ ...DEFAULT_RETRY, mode: 'stateless' });
  }

  /** Waits in the broker, so a retry holds no slot and survives a restart. */
  static stateful(): RetryInterceptorBuilder {
    return new RetryInterceptorBuilder(DEFAULT_RETRY);
  }

  /** Calls in all, the first included. May be `Infinity`. */
  maxAttempts(maxAttempts: number): RetryInterceptorBuilder {
    return this.with({ maxAttempts });
  }

  /** The first wait, its growth, and the longest wait. */
  backOffOptions(initialInterval: number, multiplier: number, maxInterval: number): RetryInterceptorBuilder {
    return this.with({ initialInterval, multiplier, maxInterval });
  }

  /** Retries only errors of these classes, or that one of these predicates accepts. */
  retryOn(...matchers: ErrorMatcher[]): RetryInterceptorBuilder {
    return this.with({ retryOn: [...(this.policy.retryOn ?? []), ...matchers] });
  }

  /** What gets a message whose attempts have run out: a recoverer, or the class of a provider that is one. */
  recoverer(recoverer: RecovererSource): RetryInterceptorBuilder {
    return this.with({ recoverer });
  }

  build(): RetryPolicy {
    return { ...this.policy };
  }

  private with(changes: Partial<RetryPolicy>): RetryInterceptorBuilder {
    return new RetryInterceptorBuilder({ ...this.policy, ...changes });
  }
}
