import Denque from 'denque';
import { ChurningMap } from '../support/churning-map.js';
import type { Send } from './send.js';

const WINDOW_SENDS = 2048;
const WINDOW_BYTES = 32 * 2 ** 20;

/** The sends to one exchange, in call order. */
export class Lane {
  readonly waiting = new Denque<Send>();
  /** Written and unconfirmed, oldest first. One for each return key, so that a return has one owner. */
  readonly flying = new ChurningMap<Send>();
  /** Whether the broker has taken a send to this exchange on this connection. */
  proven = false;
  /** How many of the next sends go alone, because one of them may have closed the shared channel. */
  suspects = 0;
  /** Whether one of its sends is going alone now. */
  probing = false;
  confirmedAt = 0;
  private flyingBytes = 0;

  get idle(): boolean {
    return !this.probing && this.flying.size === 0 && this.waiting.isEmpty();
  }

  /** The next send to write, past any that were given up while they waited. */
  peek(): Send | undefined {
    while (this.waiting.peekFront()?.settled) this.waiting.shift();
    return this.waiting.peekFront();
  }

  hasRoomFor(send: Send): boolean {
    return (
      this.flying.size < WINDOW_SENDS && this.flyingBytes < WINDOW_BYTES && !this.flying.get(send.returnKey)
    );
  }

  /** Moves `send`, which `peek` gave, into flight. */
  takeOff(send: Send): void {
    this.waiting.shift();
    if (!send.channel) send.since = this.patienceOf(send);
    this.flying.set(send.returnKey, send);
    this.flyingBytes += send.bytes;
  }

  land(send: Send): void {
    if (this.flying.delete(send.returnKey, send)) this.flyingBytes -= send.bytes;
  }

  /** Puts what was in flight back at the front, in order, and returns how many those are. */
  recall(): number {
    const sends = [...this.flying.values()];
    for (const send of sends.toReversed()) {
      this.land(send);
      this.waiting.unshift(send);
    }
    return sends.length;
  }

  /** The sends whose timeout started before `cutoff`. Both queues are oldest first. */
  *overdue(cutoff: number): Iterable<Send> {
    for (const send of this.flying.values()) {
      if (send.since >= cutoff) break;
      if (!send.ownDeadline) yield send;
    }
    for (let index = 0, send; (send = this.waiting.peekAt(index)); index++) {
      if (this.patienceOf(send) >= cutoff) break;
      if (!send.ownDeadline) yield send;
    }
  }

  /** A send that only waits its turn behind others that are being confirmed is not late. */
  private patienceOf(send: Send): number {
    return Math.max(send.since, this.confirmedAt);
  }
}
