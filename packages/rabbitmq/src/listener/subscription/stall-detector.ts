import type { QueueInfo } from '../../connection/driver.js';

const CHECKS = 2;
/** A standby looks the same, since a single-active quorum queue counts only its active consumer. */
const CHECKS_IF_NEVER_SERVED = 6;

/**
 * Tells, from checks in a row, that the broker has stopped serving a consumer whose channel looks healthy. A quorum
 * queue can do so after a leader election, and on RabbitMQ 3 after it was deleted and at once declared again.
 */
export class StallDetector {
  private checks = 0;
  private waiting = 0;

  /** `queue` is given only if the consumer holds nothing, and has had nothing since the last check. */
  isShownBy(received: number, queue: QueueInfo | undefined): boolean {
    const { messageCount = 0, consumerCount = 0 } = queue ?? {};
    const othersConsume = consumerCount > 1 || messageCount < this.waiting;
    this.waiting = messageCount;
    this.checks = messageCount > 0 && (received > 0 || !othersConsume) ? this.checks + 1 : 0;
    return this.checks >= (received > 0 ? CHECKS : CHECKS_IF_NEVER_SERVED);
  }
}
