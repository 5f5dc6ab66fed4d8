import { Changes } from '../support/changes.js';
import type { SendLimits } from './publishing-broker.js';

/** What may wait even for a broker that confirms, unless the options allow more. */
const CEILING = { maxPending: 2_000_000, maxPendingBytes: 2 * 2 ** 30 };

/** `outage` is the limit of the options, which holds while the broker is away, blocking or silent. */
export type Bound = 'outage' | 'ceiling';

/** Counts the unsettled sends. */
export class Backlog {
  size = 0;
  private bytes = 0;
  private readonly emptied = new Changes();

  constructor(private readonly limits: SendLimits) {}

  /** Whether it holds more than this share of a bound. */
  exceeds(bound: Bound, share = 1): boolean {
    const over = ({ maxPending, maxPendingBytes }: typeof CEILING): boolean =>
      this.size > share * maxPending || this.bytes > share * maxPendingBytes;
    return over(this.limits) && (bound === 'outage' || over(CEILING));
  }

  add(bytes: number): void {
    this.size++;
    this.bytes += bytes;
  }

  remove(bytes: number): void {
    this.bytes -= bytes;
    if (--this.size === 0) this.emptied.notify();
  }

  whenEmpty(): Promise<void> {
    return this.emptied.until(() => this.size === 0);
  }
}
