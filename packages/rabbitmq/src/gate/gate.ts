import Denque from 'denque';
import type { Delivery, DeliverySource } from '../delivery/delivery.js';
import type { ListenerState } from '../delivery/listener-state.js';
import { RETURNED, type Outcome, type Permit, type Receive } from '../delivery/step.js';
import { Alarm } from '../support/alarm.js';
import type { MaybePromise } from '../support/maybe-promise.js';
import { timeOf, type Clock } from '../support/time.js';
import { CircuitBreaker, type CircuitBreakerOptions } from './circuit-breaker.js';
import { Lanes } from './lanes.js';
import { RateLimiter, type RateLimit } from './rate-limiter.js';
import { Slot, type SlotOwner } from './slot.js';

export interface GateOptions {
  concurrency: number;
  batch?: { size: number; timeout?: number };
  rateLimit?: RateLimit;
  circuitBreaker?: CircuitBreakerOptions;
}

/** A delivery's wish to call the handler. */
export interface Ticket {
  delivery: Delivery;
  /** Whether it has failed before, which makes it a poor trial of the dependency. */
  hasFailed: boolean;
  /** Whether it may not share a batch. */
  alone?: boolean;
  /** Gives the wish up, at the next `review`. */
  withdrawn?: AbortSignal;
}

type Run<T> = (permit: Permit) => MaybePromise<T>;

interface Waiting extends Ticket {
  since: number;
  /** With no slot, it is refused. */
  start(slot?: Slot): void;
}

export const BATCH_TIMEOUT = 1000;
const MOST_BYTES_IN_LANES = 64 * 2 ** 20;

/**
 * Decides when a listener's deliveries may start: by concurrency, order, the rate limit, the circuit breaker and
 * shutdown. It belongs to the container, so all of these hold across channels.
 */
export class Gate implements SlotOwner {
  private readonly lanes = new Lanes(() => this.pump());
  /** Deliveries that are not inflated, unpacked or decoded yet. */
  private readonly unopened = new Denque<{ delivery: Delivery; start(mayStart: boolean): void }>();
  private readonly ready = new Denque<Waiting>();
  /** The slots in use, by the consumer that they were taken for. */
  private readonly slots = new Map<DeliverySource, number>();
  private running = 0;
  private trial?: Slot;
  private readonly begunPacks = new WeakSet<Delivery>();
  private readonly limiter?: RateLimiter;
  private readonly breaker?: CircuitBreaker;
  private readonly alarm: Alarm;
  private pumping = false;
  /** How many slots have been given back, which shows that the listener moves. */
  released = 0;

  constructor(
    private readonly options: GateOptions,
    state: ListenerState,
    private readonly clock: Clock,
  ) {
    this.limiter = options.rateLimit && new RateLimiter(options.rateLimit);
    this.breaker = options.circuitBreaker && new CircuitBreaker(options.circuitBreaker, state);
    this.alarm = new Alarm(clock, () => this.pump());
  }

  get isFull(): boolean {
    return this.running >= this.options.concurrency;
  }

  get hasReady(): boolean {
    return !this.ready.isEmpty();
  }

  /** Takes a new consumer's deliveries from now on. */
  serve(source: DeliverySource): void {
    this.slots.set(source, 0);
    source.closing.addEventListener('abort', () => this.review());
    source.lost.addEventListener('abort', () => this.review());
    void source.writtenOff.then(() => {
      this.running -= this.slots.get(source) ?? 0;
      this.slots.delete(source);
      if (this.trial?.source === source) this.trial = undefined;
      this.review();
    });
  }

  /** Calls `open` once there is a use for another delivery, so that those that wait hold only their bytes. */
  whenWanted(delivery: Delivery, open: Receive): MaybePromise<Outcome> {
    if (!this.mayStart(delivery)) return RETURNED;
    if (this.unopened.isEmpty() && this.wantsMore()) return open(delivery);
    return new Promise((resolve) => {
      this.unopened.push({ delivery, start: (mayStart) => resolve(mayStart ? open(delivery) : RETURNED) });
      this.pump();
    });
  }

  get hasUnopened(): boolean {
    return !this.unopened.isEmpty();
  }

  /** Calls `next` once the delivery before it with this key has ended. */
  inOrder(key: string, delivery: Delivery, next: Receive): MaybePromise<Outcome> {
    return this.lanes.run(key, delivery, next);
  }

  /** Calls `run` once the handler may be called, or gives `RETURNED` if it never may. `run` must leave its permit. */
  admit<T>(ticket: Ticket, run: Run<T>): MaybePromise<T | Outcome> {
    const { delivery } = ticket;
    if (!this.mayStart(delivery)) return RETURNED;
    if (this.ready.isEmpty() && !this.options.batch && !this.breaker?.isOpen && this.wait() === 0) {
      return this.runWith(this.take(delivery, 1), delivery, run);
    }
    return new Promise((resolve) => {
      const { hasFailed, alone, withdrawn } = ticket;
      const start = (slot?: Slot): void => resolve(slot ? this.runWith(slot, delivery, run) : RETURNED);
      this.ready.push({
        delivery,
        hasFailed,
        alone,
        withdrawn,
        since: this.options.batch ? this.now() : 0,
        start,
      });
      this.pump();
    });
  }

  /** The one rule of stopping. A pack goes back whole, so one that has begun is finished. */
  mayStart({ source, findings: { member } }: Delivery): boolean {
    if (source.accepting) return true;
    return !!member && this.begunPacks.has(member.pack) && !source.lost.aborted && !this.breaker?.isOpen;
  }

  succeeded(): void {
    this.breaker?.succeeded();
  }

  /** Notes a failure that would be retried. Says whether the breaker is open, so that it uses no attempt. */
  failed(isFirstAttempt: boolean, error: unknown): boolean {
    return this.breaker?.failed(this.now(), isFirstAttempt, error) ?? false;
  }

  /** Refuses what waits and may no longer start. */
  review(): void {
    for (const it of this.unopened.splice(0, this.unopened.length) ?? []) {
      if (this.mayStart(it.delivery)) this.unopened.push(it);
      else it.start(false);
    }
    for (const it of this.ready.splice(0, this.ready.length) ?? []) {
      if (this.mayStart(it.delivery) && !it.withdrawn?.aborted) this.ready.push(it);
      else it.start();
    }
    this.pump();
  }

  use(): void {
    if (!this.limiter) return;
    this.limiter.settle(this.now());
    this.pump();
  }

  release(slot: Slot): void {
    if (!slot.used) this.limiter?.settle();
    if (this.trial === slot) {
      this.trial = undefined;
      if (slot.used) this.breaker?.tried(this.now());
    }
    const held = this.slots.get(slot.source);
    if (held === undefined) return;
    this.slots.set(slot.source, held - 1);
    this.running--;
    this.released++;
    this.pump();
  }

  private now(): number {
    return timeOf(this.clock);
  }

  /** How long until a call may start. Infinite if a call must end first. */
  private wait(): number {
    const { limiter, breaker } = this;
    if (!limiter && !breaker?.isOpen) return this.isFull ? Infinity : 0;
    const now = this.now();
    const paused = breaker?.wait(now, !!this.trial || this.isFull) ?? 0;
    return paused || (this.isFull ? Infinity : (limiter?.wait(now) ?? 0));
  }

  private wantsMore(): boolean {
    const { ready, options } = this;
    if (this.lanes.bytes >= MOST_BYTES_IN_LANES) return false;
    if (this.breaker?.isOpen) return this.wait() === 0 && this.firstUnfailed() < 0;
    return options.batch ? ready.length < options.batch.size : ready.isEmpty() && this.wait() === 0;
  }

  private firstUnfailed(): number {
    return this.ready.toArray().findIndex(({ hasFailed }) => !hasFailed);
  }

  private pump(): void {
    if (this.pumping) return;
    if (this.ready.isEmpty() && this.unopened.isEmpty() && !this.breaker?.isOpen) return this.alarm.cancel();
    this.pumping = true;
    let wait: number;
    do {
      while (!this.unopened.isEmpty() && this.wantsMore()) this.unopened.shift()?.start(true);
      wait = this.wait() || this.startNext();
    } while (wait === 0);
    this.pumping = false;
    // With nothing to try, an open breaker still has to give way in time.
    if (wait === Infinity && this.breaker?.isOpen) wait = this.breaker.wait(this.now(), true);
    if (wait < Infinity && this.slots.size > 0) this.alarm.set(wait);
    else this.alarm.cancel();
  }

  /** Starts a call if one is ready, and otherwise says how long to wait for one. */
  private startNext(): number {
    const { ready, options, breaker } = this;
    const head = ready.peekFront();
    if (!head) return Infinity;
    if (breaker?.isOpen) {
      const chosen = ready.removeOne(Math.max(0, this.firstUnfailed())) as Waiting;
      chosen.start((this.trial = this.take(chosen.delivery, 1)));
      return 0;
    }
    let size = 1;
    if (options.batch && !head.alone) {
      const { size: full, timeout = BATCH_TIMEOUT } = options.batch;
      const joins = (it?: Waiting): boolean =>
        !!it && !it.alone && it.delivery.source === head.delivery.source;
      const left = head.since + timeout - this.now();
      if (ready.length < full && left > 0 && head.delivery.source.accepting) return left;
      while (size < full && joins(ready.peekAt(size))) size++;
    }
    const slot = this.take(head.delivery, size);
    if (size === 1) ready.shift()?.start(slot);
    else for (const member of ready.remove(0, size)) member.start(slot);
    return 0;
  }

  private take(delivery: Delivery, size: number): Slot {
    this.running++;
    this.slots.set(delivery.source, (this.slots.get(delivery.source) ?? 0) + 1);
    this.limiter?.reserve();
    const slot = new Slot(this, delivery, size);
    this.clock.hold?.(slot.whenReleased());
    return slot;
  }

  private runWith<T>(slot: Slot, { findings }: Delivery, run: Run<T>): MaybePromise<T> {
    if (findings.member) this.begunPacks.add(findings.member.pack);
    return run(slot);
  }
}
