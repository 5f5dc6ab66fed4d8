import type { Delivery } from '../delivery.js';
import type { Permit } from '../step.js';

export interface SlotOwner {
  mayStart(delivery: Delivery): boolean;
  use(slot: Slot): void;
  release(slot: Slot): void;
}

/** A permit, and the slot that it holds until the attempts that share it have ended. */
export class Slot implements Permit {
  used = false;
  readonly size: number;
  private holders: number;
  private released?: () => void;

  /** `delivery` is the first of the `deliveries` that share it. */
  constructor(
    private readonly owner: SlotOwner,
    readonly place: number,
    readonly delivery: Delivery,
    readonly deliveries: readonly Delivery[],
  ) {
    this.holders = this.size = deliveries.length;
  }

  use(): boolean {
    if (!this.owner.mayStart(this.delivery)) return false;
    // A store may run its work again, after a conflict.
    if (this.used) return true;
    this.used = true;
    this.owner.use(this);
    return true;
  }

  holdFor(call: Promise<unknown>): void {
    this.holders = Infinity;
    void call.then(() => this.release());
  }

  leave(): void {
    if (--this.holders === 0) this.release();
  }

  whenReleased(): Promise<void> {
    return new Promise((resolve) => (this.released = resolve));
  }

  release(): void {
    this.released?.();
    this.owner.release(this);
  }
}
