import type { Delivery, DeliverySource } from '../delivery.js';

const MOST_BYTES = 64 * 2 ** 20;
/** About what a delivery that waits costs beside its body. */
const OVERHEAD_BYTES = 2048;

/** What the deliveries hold that are opened and wait, for their key or for a retry. */
export class HeldBytes {
  private readonly bySource = new Map<DeliverySource, number>();
  private bytes = 0;

  constructor(private readonly freed: () => void) {}

  get isSpent(): boolean {
    return this.bytes >= MOST_BYTES;
  }

  /** Counts this consumer's deliveries until it is lost. They may then wait for ever, behind a handler that hangs. */
  countFor(source: DeliverySource): void {
    this.bySource.set(source, 0);
    source.lost.addEventListener('abort', () => {
      this.bytes -= this.bySource.get(source) ?? 0;
      this.bySource.delete(source);
    });
  }

  /** Returns the function that ends the wait. */
  hold({ source, content }: Delivery): () => void {
    const add = (sign: number): void => {
      const own = this.bySource.get(source);
      if (own === undefined) return;
      const bytes = sign * (content.body.length + OVERHEAD_BYTES);
      this.bySource.set(source, own + bytes);
      this.bytes += bytes;
    };
    add(1);
    return () => {
      add(-1);
      this.freed();
    };
  }
}
