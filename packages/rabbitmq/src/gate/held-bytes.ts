import type { Delivery, DeliverySource } from '../delivery/delivery.js';

const MOST_BYTES = 64 * 2 ** 20;
/** About what a delivery that waits costs beside its body. */
const OVERHEAD_BYTES = 2048;

/** What the deliveries hold that are opened and wait, for their key or for a retry. */
export class HeldBytes {
  private source?: DeliverySource;
  private bytes = 0;

  constructor(private readonly freed: () => void) {}

  get isSpent(): boolean {
    return this.bytes >= MOST_BYTES;
  }

  /** Counts only this consumer's deliveries from now on. The last one's may wait for ever, behind a handler that hangs. */
  countFor(source: DeliverySource): void {
    this.source = source;
    this.bytes = 0;
  }

  /** Returns the function that ends the wait. */
  hold({ source, content }: Delivery): () => void {
    const add = (sign: number): void => {
      if (source === this.source) this.bytes += sign * (content.body.length + OVERHEAD_BYTES);
    };
    add(1);
    return () => {
      add(-1);
      this.freed();
    };
  }
}
