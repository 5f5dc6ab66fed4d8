import { timeOf, type Clock } from './time.js';

/** One timer on a clock, which can be moved. */
export class Timer {
  private due = Infinity;
  private sleep?: { until: number; cancel: AbortController };

  constructor(
    private readonly clock: Clock,
    private readonly fire: () => void,
  ) {}

  get isSet(): boolean {
    return this.due < Infinity;
  }

  /** In place of any earlier setting. With `Infinity` it will not fire, which costs less than `cancel`. */
  set(wait: number): void {
    this.due = wait === Infinity ? wait : timeOf(this.clock) + wait;
    if (this.due >= (this.sleep?.until ?? Infinity)) return;
    this.sleep?.cancel.abort();
    const sleep = (this.sleep = { until: this.due, cancel: new AbortController() });
    void this.clock
      .sleep(Math.ceil(wait), sleep.cancel.signal)
      .then(() => this.sleep === sleep && this.wake());
  }

  /** Leaves no timer. */
  cancel(): void {
    this.due = Infinity;
    this.sleep?.cancel.abort();
    this.sleep = undefined;
  }

  private wake(): void {
    this.sleep = undefined;
    const left = this.due - timeOf(this.clock);
    if (left > 0) return this.set(left);
    this.due = Infinity;
    this.fire();
  }
}
