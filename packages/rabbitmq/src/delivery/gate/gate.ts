import { AsyncResource } from 'node:async_hooks';
import Denque from 'denque';
import type { Delivery, DeliverySource } from '../delivery.js';
import type { ListenerState } from '../listener-state.js';
import { REQUEUED, type Outcome, type Permit, type Receive } from '../step.js';
import { Timer } from '../../support/timer.js';
import type { MaybePromise } from '../../support/maybe-promise.js';
import { timeOf, type Clock } from '../../support/time.js';
import { CircuitBreaker, type CircuitBreakerOptions } from './circuit-breaker.js';
import { HeldBytes } from './held-bytes.js';
import { KeyOrder } from './key-order.js';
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
/** What has waited must not start in the async context of the message that made room for it. */
const noContext = new AsyncResource('RabbitGate');

/**
 * Decides when a listener's deliveries may start: by concurrency, order, the rate limit, the circuit breaker and
 * shutdown. It belongs to the container, so all of these hold across channels.
 */
export class Gate implements SlotOwner {
  /** No more deliveries are opened while this is spent. */
  readonly held = new HeldBytes(() => this.pump());
  private readonly order = new KeyOrder(this.held);
  /** Deliveries that are not inflated, unpacked or decoded yet. */
  private readonly unopened = new Denque<{ delivery: Delivery; start(mayStart: boolean): void }>();
  private readonly ready = new Denque<Waiting>();
  /** Not a Set, whose outgrown tables would keep each delivery alive until a full garbage collection. */
  private readonly slots: (Slot | undefined)[] = [];
  private readonly freePlaces: number[] = [];
  /** The consumers whose grace period has not ended. */
  private sources = 0;
  private trial?: Slot;
  private readonly begunPacks = new WeakSet<Delivery>();
  private readonly limiter?: RateLimiter;
  private readonly breaker?: CircuitBreaker;
  private readonly timer: Timer;
  private pumping = false;
  private pumpIsDue = false;
  /** How many slots have been given back, which shows that the listener moves. */
  released = 0;

  constructor(
    private readonly options: GateOptions,
    state: ListenerState,
    private readonly clock: Clock,
  ) {
    this.limiter = options.rateLimit && new RateLimiter(options.rateLimit);
    this.breaker = options.circuitBreaker && new CircuitBreaker(options.circuitBreaker, state);
    this.timer = new Timer(clock, () => this.pump());
  }

  get isFull(): boolean {
    return this.slots.length - this.freePlaces.length >= this.options.concurrency;
  }

  /** How many deliveries wait for nothing but a slot. */
  get queued(): number {
    return this.isFull ? this.ready.length : 0;
  }

  /** Whether it waits for a time: of the rate limit, of the next trial, or of a batch. */
  get isPaced(): boolean {
    return this.timer.isSet;
  }

  get isPaused(): boolean {
    return !!this.breaker?.isOpen;
  }

  /** Takes a new consumer's deliveries from now on. */
  serve(source: DeliverySource): void {
    this.sources++;
    this.held.countFor(source);
    source.closing.addEventListener('abort', () => this.review());
    source.lost.addEventListener('abort', () => this.review());
    void source.graceEnded.then(() => {
      this.sources--;
      for (const slot of this.slots) if (slot?.delivery.source === source) slot.release();
      this.review();
    });
    this.pump();
  }

  /** Calls `open` once there is a use for another delivery, so that those that wait hold only their bytes. */
  openWhenReady(delivery: Delivery, open: Receive): MaybePromise<Outcome> {
    if (!this.mayStart(delivery)) return REQUEUED;
    if (this.unopened.isEmpty() && this.mayOpenMore()) return open(delivery);
    return new Promise((resolve) => {
      this.unopened.push({ delivery, start: (mayStart) => resolve(mayStart ? open(delivery) : REQUEUED) });
      this.pump();
    });
  }

  get hasUnopened(): boolean {
    return !this.unopened.isEmpty();
  }

  /** Calls `next` once the delivery before it with this key has ended. */
  inOrder(key: string, delivery: Delivery, next: Receive): MaybePromise<Outcome> {
    return this.order.run(key, delivery, next);
  }

  /** Calls `run` once the handler may be called, or gives `REQUEUED` if it never may. `run` must leave its permit. */
  admit<T>(ticket: Ticket, run: Run<T>): MaybePromise<T | Outcome> {
    const { delivery } = ticket;
    if (!this.mayStart(delivery)) return REQUEUED;
    if (this.ready.isEmpty() && !this.options.batch && !this.breaker?.isOpen && this.wait() === 0) {
      return run(this.take(delivery));
    }
    return new Promise((resolve) => {
      const { hasFailed, alone, withdrawn } = ticket;
      const start = (slot?: Slot): void => resolve(slot ? run(slot) : REQUEUED);
      const { batch } = this.options;
      const waiting = { delivery, hasFailed, alone, withdrawn, since: batch ? this.now() : 0, start };
      // What joins no batch need not wait for one to fill.
      if (batch && alone) this.ready.unshift(waiting);
      else this.ready.push(waiting);
      this.pump();
    });
  }

  /** The one rule of stopping. A pack goes back whole, so one that has begun is finished. */
  mayStart({ source, findings: { member } }: Delivery): boolean {
    if (source.accepting) return true;
    return !!member && this.begunPacks.has(member.pack) && !source.lost.aborted && !this.breaker?.isOpen;
  }

  succeeded(): void {
    const wasOpen = this.breaker?.isOpen;
    this.breaker?.succeeded();
    if (wasOpen) this.pump();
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

  use({ deliveries }: Slot): void {
    for (const { findings } of deliveries) if (findings.member) this.begunPacks.add(findings.member.pack);
    if (!this.limiter) return;
    this.limiter.settle(this.now());
    this.pump();
  }

  release(slot: Slot): void {
    if (this.slots[slot.place] !== slot) return;
    this.slots[slot.place] = undefined;
    this.freePlaces.push(slot.place);
    if (!slot.used) this.limiter?.settle();
    if (this.trial === slot) {
      this.trial = undefined;
      if (slot.used) this.breaker?.tried(this.now());
    }
    this.released++;
    this.pumpSoon();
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

  private mayOpenMore(): boolean {
    const { ready, options } = this;
    if (this.held.isSpent) return false;
    if (this.breaker?.isOpen) return this.wait() === 0 && this.firstUnfailed() < 0;
    return options.batch ? ready.length < options.batch.size : ready.isEmpty() && this.wait() === 0;
  }

  private firstUnfailed(): number {
    return this.ready.toArray().findIndex(({ hasFailed }) => !hasFailed);
  }

  private get isIdle(): boolean {
    return this.ready.isEmpty() && this.unopened.isEmpty() && !this.breaker?.isOpen;
  }

  /** Calls tend to end together. Once all have, the members of a pack find free slots and need not queue one by one. */
  private pumpSoon(): void {
    if (this.pumping || this.isIdle) return this.pump();
    if (this.pumpIsDue) return;
    this.pumpIsDue = true;
    queueMicrotask(() => {
      this.pumpIsDue = false;
      this.pump();
    });
  }

  private pump(): void {
    if (this.pumping) return;
    if (this.isIdle) return this.timer.cancel();
    noContext.runInAsyncScope(() => this.startAll());
  }

  private startAll(): void {
    this.pumping = true;
    let wait: number;
    do {
      while (!this.unopened.isEmpty() && this.mayOpenMore()) this.unopened.shift()?.start(true);
      wait = this.wait() || this.startNext();
    } while (wait === 0);
    this.pumping = false;
    // With nothing to try, an open breaker still has to give way in time.
    if (wait === Infinity && this.breaker?.isOpen) wait = this.breaker.wait(this.now(), true);
    if (wait < Infinity && this.sources > 0) this.timer.set(wait);
    else this.timer.cancel();
  }

  /** Starts a call if one is ready, and otherwise says how long to wait for one. */
  private startNext(): number {
    const { ready, options, breaker } = this;
    const head = ready.peekFront();
    if (!head) return Infinity;
    if (breaker?.isOpen) {
      const chosen = ready.removeOne(Math.max(0, this.firstUnfailed())) as Waiting;
      chosen.start((this.trial = this.take(chosen.delivery)));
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
    const members = size === 1 ? [ready.shift() as Waiting] : ready.remove(0, size);
    const slot = this.take(
      head.delivery,
      members.map((it) => it.delivery),
    );
    for (const member of members) member.start(slot);
    return 0;
  }

  private take(delivery: Delivery, all = [delivery]): Slot {
    const slot = new Slot(this, this.freePlaces.pop() ?? this.slots.length, delivery, all);
    this.slots[slot.place] = slot;
    this.limiter?.reserve();
    this.clock.hold?.(slot.whenReleased());
    return slot;
  }
}
