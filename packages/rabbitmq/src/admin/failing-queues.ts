import { isRabbitError } from '../support/errors.js';

const FIRST_PAUSE = 5000;
const LONGEST_PAUSE = 600_000;

/**
 * Remembers which queues did not answer, so that callers can avoid them for a growing time. A quorum queue with no
 * leader may stay so for good, and each use of it costs a timeout or a connection.
 */
export class FailingQueues {
  private readonly outages = new Map<string, { pause: number; until: number }>();

  shouldAvoid(queue: string): boolean {
    return (this.outages.get(queue)?.until ?? 0) > performance.now();
  }

  /** Runs `work` on a queue, and notes how it ended. `work` is told whether the queue failed the last time. */
  async track<T>(queue: string, work: (hasFailed: boolean) => Promise<T>): Promise<T> {
    const outage = this.outages.get(queue);
    // After a pause, only one caller tries the queue.
    if (outage) outage.until = Infinity;
    try {
      const result = await work(!!outage);
      this.outages.delete(queue);
      return result;
    } catch (error) {
      if (isUnanswered(error)) {
        const pause = outage ? Math.min(4 * outage.pause, LONGEST_PAUSE) : FIRST_PAUSE;
        this.outages.set(queue, { pause, until: performance.now() + pause });
      } else this.outages.delete(queue);
      throw error;
    }
  }
}

const isUnanswered = (error: unknown): boolean =>
  !isRabbitError(error) || isRabbitError(error, 'PUBLISH_TIMEOUT', 'NACKED', 'ABORTED', 'CONNECTION_FAILED');
