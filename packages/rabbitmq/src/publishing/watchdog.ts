import type { Send } from './send.js';

const SHORTEST_PATIENCE = 10_000;
const LONGEST_PATIENCE = 80_000;

/**
 * Notices a broker that has stopped confirming on a connection that looks healthy, as it may for good after a
 * quorum queue has lost its majority. It watches one written send at a time, past that send's own timeout.
 */
export class Watchdog {
  private watched?: Send;
  private since = 0;
  private overdueBefore = false;
  private patience = SHORTEST_PATIENCE;

  answered(send: Send): void {
    if (send !== this.watched) return;
    this.watched = undefined;
    this.patience = SHORTEST_PATIENCE;
  }

  /** While the broker is known to be away or blocking, its silence means nothing. */
  excuse(): void {
    this.watched = undefined;
  }

  /** Returns how long the broker has been silent, if that is too long. */
  check(oldestInFlight: () => Send | undefined): number | undefined {
    if (!this.watched || this.watched.channel?.closed) {
      this.watched = oldestInFlight();
      this.since = performance.now();
    }
    const { patience, overdueBefore } = this;
    this.overdueBefore = performance.now() - this.since > patience;
    // Twice in a row: after a busy event loop, timers run before the confirms that have arrived are read.
    if (!this.overdueBefore || !overdueBefore) return undefined;
    this.watched = undefined;
    // It may be only slow, and each resend adds to its load.
    this.patience = Math.min(2 * patience, LONGEST_PATIENCE);
    return patience;
  }
}
