import type { Send } from './send.js';

/** Few brokers have a `max_message_size` below this. */
const SAFE_BYTES = 2 ** 20;

/** Says which sends of one lane must go alone, from what the broker has accepted so far. */
export class Risks {
  /** Nothing until the exchange is known to exist. */
  private accepted?: { bytes: number; userId?: string };
  private suspects = 0;

  /** The broker refuses a send by closing its channel, so such a send needs a channel to itself. */
  mayBeRefused({ bytes, message }: Send): boolean {
    const { accepted } = this;
    if (!accepted || this.suspects > 0 || bytes > accepted.bytes) return true;
    return message.properties.userId !== undefined && message.properties.userId !== accepted.userId;
  }

  /** Learns from a send that went alone and was not refused. */
  passed({ bytes, message }: Send): void {
    const { bytes: most = SAFE_BYTES, userId } = this.accepted ?? {};
    this.accepted = { bytes: Math.max(most, bytes), userId: message.properties.userId ?? userId };
    this.suspects = Math.max(0, this.suspects - 1);
  }

  /** One of the next `count` sends may have been refused or returned. */
  suspect(count: number): void {
    this.suspects += count;
  }

  /** The culprit has been found. The next send shows whether the exchange still takes any. */
  reset(): void {
    this.accepted = undefined;
    this.suspects = 0;
  }
}
