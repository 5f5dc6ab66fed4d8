import type { ListenerState } from '../listener-state.js';
import { reasonOf } from '../../support/trace.js';

/** The `circuitBreaker` option. */
export interface CircuitBreakerOptions {
  /** How many first attempts in a row must fail for it to open: 10 by default. */
  failures?: number;
  /** How long it may stay open: 15 minutes by default. */
  maxOpenTime?: number;
}

const FIRST_WAIT = 1000;
const LONGEST_WAIT = 5000;

/** Tells a dependency that is down from messages that are bad: the first fails them all. */
export class CircuitBreaker {
  private readonly options: Required<CircuitBreakerOptions>;
  private failures = 0;
  private open?: { until: number; wait: number; nextTrial: number };
  /** After `maxOpenTime`, it does not open again until a call has succeeded. */
  private expired = false;

  constructor(
    { failures = 10, maxOpenTime = 900_000 }: CircuitBreakerOptions,
    private readonly state: ListenerState,
  ) {
    this.options = { failures, maxOpenTime };
  }

  get isOpen(): boolean {
    return this.open !== undefined;
  }

  /** How long until a call may start, or else until it gives way. While it is open, `busy` says that a trial runs. */
  wait(now: number, busy: boolean): number {
    if (!this.open) return 0;
    const { until, nextTrial } = this.open;
    if (now < until) return Math.max(0, (busy ? until : Math.min(until, nextTrial)) - now);
    this.close();
    this.expired = true;
    return 0;
  }

  succeeded(): void {
    this.failures = 0;
    this.expired = false;
    if (this.open) this.close();
  }

  /** Notes a failure that would be retried, and says whether it is put down to the outage. */
  failed(now: number, isFirstAttempt: boolean, error: unknown): boolean {
    if (this.open) {
      this.open.nextTrial = Math.max(this.open.nextTrial, now + this.open.wait);
      return true;
    }
    if (this.expired || !isFirstAttempt || ++this.failures < this.options.failures) return false;
    this.open = { until: now + this.options.maxOpenTime, wait: FIRST_WAIT, nextTrial: now + FIRST_WAIT };
    const reason = `${this.failures} messages in a row failed, so one at a time is tried. ${reasonOf(error)}`;
    this.state.raise(this, { state: 'paused', reason });
    return true;
  }

  /** A trial has called the handler, and ended. */
  tried(now: number): void {
    if (!this.open) return;
    this.open.wait = Math.min(2 * this.open.wait, LONGEST_WAIT);
    this.open.nextTrial = now + this.open.wait;
  }

  private close(): void {
    this.open = undefined;
    this.state.clear(this);
  }
}
