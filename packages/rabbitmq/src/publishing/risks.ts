import { backoff } from '../support/time.js';
import type { Outlet } from './outlet.js';
import type { Send } from './send.js';

/** Few brokers have a `max_message_size` below this. */
const SAFE_BYTES = 2 ** 20;
const FAILOVER_TIME = 5000;
const FAILOVER_KEYS = 64;

/** Says which sends of one lane must go alone, from what the broker has accepted so far. */
export class Risks {
  /** Nothing until the exchange is known to exist. The broker of a later connection may have lost it. */
  private accepted?: { bytes: number; userId?: string; recoveredAt?: number };
  private suspects = 0;
  private latestFailover?: { since: number; keys: Set<string>; nacks: number };

  constructor(private readonly outlet: Outlet) {}

  /** The broker refuses a send by closing its channel, so such a send needs a channel to itself. */
  mayBeRefused({ bytes, message }: Send): boolean {
    const { accepted } = this;
    if (!accepted || accepted.recoveredAt !== this.outlet.recoveredAt) return true;
    if (this.suspects > 0 || bytes > accepted.bytes) return true;
    return message.properties.userId !== undefined && message.properties.userId !== accepted.userId;
  }

  /** Just after a lost connection a queue may have no leader. Only a send that went alone can go again in order. */
  mayBeNacked({ message }: Send): boolean {
    const keys = this.failover()?.keys;
    return !!keys && keys.size < FAILOVER_KEYS && !keys.has(message.routingKey);
  }

  /** How long to wait before a nacked send goes again. Outside a failover it does not: other queues have it. */
  waitAfterNack(): number | undefined {
    const failover = this.failover();
    return failover && backoff(++failover.nacks);
  }

  /** Learns from a send that went alone and was not refused. */
  passed({ bytes, message }: Send): void {
    const { recoveredAt } = this.outlet;
    const { bytes: most = SAFE_BYTES, userId } = this.accepted ?? {};
    this.accepted = {
      bytes: Math.max(most, bytes),
      userId: message.properties.userId ?? userId,
      recoveredAt,
    };
    this.suspects = Math.max(0, this.suspects - 1);
    this.failover()?.keys.add(message.routingKey);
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

  private failover(): Risks['latestFailover'] {
    const { recoveredAt: since, sendClock } = this.outlet;
    if (since === undefined || sendClock.now() - since > FAILOVER_TIME) return undefined;
    if (this.latestFailover?.since !== since) this.latestFailover = { since, keys: new Set(), nacks: 0 };
    return this.latestFailover;
  }
}
