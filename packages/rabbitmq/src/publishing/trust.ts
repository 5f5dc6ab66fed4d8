import { backoff } from '../support/time.js';
import type { Lane } from './lane.js';
import type { Outlet } from './outlet.js';
import type { Send } from './send.js';

const TRUSTED_BYTES = 2 ** 20;
const FAILOVER_TIME = 5000;
export const FAILOVER_ADDRESSES = 64;

/** The first moments after a lost connection, in which queues may still be choosing new leaders. */
interface Failover {
  since: number;
  reached: Set<string>;
  nacks: number;
}

const addressOf = ({ message }: Send): string => JSON.stringify([message.exchange, message.routingKey]);

/** What the broker has been seen to take. Any other send may close its channel or be nacked, and goes alone. */
export class Trust {
  private user?: string;
  private bytes = TRUSTED_BYTES;
  private latestFailover?: Failover;

  constructor(private readonly outlet: Pick<Outlet, 'recoveredAt'>) {}

  doubts(lane: Lane, send: Send): boolean {
    const { userId } = send.message.properties;
    const reached = this.failover?.reached;
    return (
      !lane.proven ||
      lane.suspects > 0 ||
      send.bytes > this.bytes ||
      (userId !== undefined && userId !== this.user) ||
      (reached !== undefined && reached.size < FAILOVER_ADDRESSES && !reached.has(addressOf(send)))
    );
  }

  /** Learns from a send that went alone and was answered. */
  learn(lane: Lane, send: Send): void {
    lane.proven = true;
    lane.suspects = Math.max(0, lane.suspects - 1);
    this.user = send.message.properties.userId ?? this.user;
    this.bytes = Math.max(this.bytes, send.bytes);
    this.failover?.reached.add(addressOf(send));
  }

  /**
   * How long to wait before a nacked send goes again, if it should. A nack names no reason, and going again
   * repeats the message in the queues that took it, so only a failover is given the benefit of the doubt.
   */
  waitAfterNack(): number | undefined {
    const { failover } = this;
    return failover && backoff(++failover.nacks);
  }

  private get failover(): Failover | undefined {
    const since = this.outlet.recoveredAt;
    if (since === undefined || performance.now() - since > FAILOVER_TIME) return undefined;
    if (this.latestFailover?.since !== since) this.latestFailover = { since, reached: new Set(), nacks: 0 };
    return this.latestFailover;
  }
}
