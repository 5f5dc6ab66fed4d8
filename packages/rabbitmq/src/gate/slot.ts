import type { Delivery, DeliverySource } from '../delivery/delivery.js';
import type { Permit } from '../delivery/step.js';

export interface SlotOwner {
  mayStart(delivery: Delivery): boolean;
  use(): void;
  release(slot: Slot): void;
}

/** A permit, and the slot that it holds until the attempts that share it have ended. */
export class Slot implements Permit {
  used = false;
  readonly source: DeliverySource;
  private holders: number;
  private released?: () => void;

  /** `delivery` is the first of the `size` that share it. */
  constructor(
    private readonly owner: SlotOwner,
    readonly delivery: Delivery,
    readonly size: number,
  ) {
    this.source = delivery.source;
    this.holders = size;
  }

  use(): boolean {
    if (!this.owner.mayStart(this.delivery)) return false;
    this.used = true;
    this.owner.use();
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

  private release(): void {
    this.released?.();
    this.owner.release(this);
  }
}
