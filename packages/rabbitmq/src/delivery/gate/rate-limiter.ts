import Denque from 'denque';

/** The `rateLimit` option. */
export interface RateLimit {
  /** At most this many calls start in any `duration`, in this process. */
  max: number;
  duration: number;
}

/** Counts from the moment of each call. A permit that is not used yet counts as a call that is starting now. */
export class RateLimiter {
  private readonly starts = new Denque<number>();
  private reserved = 0;

  constructor(private readonly limit: RateLimit) {}

  /** How long until another call may start. Infinite if that depends on the permits that are out. */
  wait(now: number): number {
    const { max, duration } = this.limit;
    while ((this.starts.peekFront() ?? Infinity) <= now - duration) this.starts.shift();
    if (this.starts.length + this.reserved < max) return 0;
    return (this.starts.peekFront() ?? Infinity) + duration - now;
  }

  reserve(): void {
    this.reserved++;
  }

  /** Ends a reservation, by a call at `now` or with none. */
  settle(now?: number): void {
    this.reserved--;
    if (now !== undefined) this.starts.push(now);
  }
}
