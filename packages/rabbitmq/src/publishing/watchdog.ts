import type { PublishingBroker } from './publishing-broker.js';
import type { Send } from './send.js';

const SHORTEST_TIMEOUT = 10_000;
const LONGEST_TIMEOUT = 80_000;
/** The most that the buffers between our socket and the broker are taken to hold. */
const BUFFERED_BYTES = 8 * 2 ** 20;
const SLOWEST_BYTES_PER_MS = 100;

/** How long a slow link may need for bytes that have left the socket, and whose progress we cannot see. */
export function transitTime({ unconfirmedBytes }: PublishingBroker): number {
  return Math.min(unconfirmedBytes, BUFFERED_BYTES) / SLOWEST_BYTES_PER_MS;
}

/**
 * Replaces a connection that looks healthy but leaves a send unanswered, as it may for good after a quorum queue
 * has lost its majority. It watches the oldest written send, past that send's own deadline.
 */
export class Watchdog {
  private watched?: Send;
  private since = 0;
  private timeout = SHORTEST_TIMEOUT;

  constructor(private readonly broker: PublishingBroker) {}

  check(oldest: Send | undefined, now: number): void {
    const { broker, watched, timeout } = this;
    if (watched && !watched.unanswered && !watched.channel?.retired) this.timeout = SHORTEST_TIMEOUT;
    // While the broker is known to be away or blocking, its silence means nothing.
    this.watched = broker.canPublish ? oldest : undefined;
    if (!watched || watched !== this.watched) this.since = now;
    else if (now - Math.max(this.since, watched.since) > timeout + transitTime(broker)) {
      this.since = now;
      // It may be only slow, and each resend adds to its load.
      this.timeout = Math.min(2 * timeout, LONGEST_TIMEOUT);
      broker.publishing.restart(`the broker did not confirm a send within ${timeout} ms`);
    }
  }
}
