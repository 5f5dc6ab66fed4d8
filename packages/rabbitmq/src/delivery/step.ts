import type { Message } from '../message/message.js';
import { isThenable, type MaybePromise } from '../support/maybe-promise.js';
import type { ManualAckContext } from './context.js';
import type { Delivery } from './delivery.js';

export interface Done {
  kind: 'done';
  /** What the handler returned. */
  result?: unknown;
  /** The result as a message, where it is to be sent on. */
  reply?: Message;
}

export interface Failed {
  kind: 'failed';
  error: unknown;
  /** Whether another attempt is pointless. */
  final: boolean;
}

/** `done` is acked, `requeued` goes back to its queue, and `rejected` is left to the broker's dead-lettering. */
export type Outcome = Done | Failed | { kind: 'requeued' } | { kind: 'rejected' };

/** The gate's permission for one call of the handler: a slot, and a share of the rate limit. */
export interface Permit {
  /** How many deliveries share it, as one batch. */
  readonly size: number;
  /** Whether the handler has been called. */
  readonly used: boolean;
  /** Asked just before the call, since a delivery may have waited again after the gate. False if it must go back. */
  use(): boolean;
  /** Frees the slot when `call` ends, and not when the attempt does. */
  holdFor(call: Promise<unknown>): void;
  /** Says that an attempt has ended. */
  leave(): void;
}

/** What one attempt at a delivery is given. A step that adds to it passes on a copy. */
export interface Attempt {
  readonly number: number;
  readonly signal: AbortSignal;
  readonly permit?: Permit;
  readonly idempotencyKey?: string;
  readonly transaction?: unknown;
  readonly manualAck?: Pick<ManualAckContext, 'ack' | 'nack' | 'reject'>;
  /** The members of a batch. The delivery is then the first of them. */
  readonly batch?: readonly BatchMember[];
}

export interface BatchMember {
  readonly delivery: Delivery;
  readonly attempt: Attempt;
  readonly payload: unknown;
  /** Takes it out of the batch with an outcome of its own. Only the first call counts. */
  readonly settle: (outcome: Outcome) => void;
}

/** Takes a delivery to its end. Never throws and never rejects: a failure is an outcome. */
export type Receive = (delivery: Delivery) => MaybePromise<Outcome>;

/** Makes one attempt. Never throws and never rejects. */
export type Handle = (delivery: Delivery, attempt: Attempt) => MaybePromise<Outcome>;

export type Step<Next = Handle> = (next: Next) => Next;

/** Wraps `last` in the steps, the first outermost. */
export function chain<Next>(steps: (Step<Next> | false | undefined)[], last: Next): Next {
  return steps.reduceRight((next, step) => (step ? step(next) : next), last);
}

export const DONE: Outcome = { kind: 'done' };
export const REQUEUED: Outcome = { kind: 'requeued' };
export const REJECTED: Outcome = { kind: 'rejected' };

export const failed = (error: unknown): Failed => ({ kind: 'failed', error, final: false });
export const failedForGood = (error: unknown): Failed => ({ kind: 'failed', error, final: true });

/** Goes on with what `check` gives, or fails for good if it throws or rejects. */
export function afterCheck<T>(
  check: () => MaybePromise<T>,
  next: (value: T) => MaybePromise<Outcome>,
): MaybePromise<Outcome> {
  let value: MaybePromise<T>;
  try {
    value = check();
  } catch (error) {
    return failedForGood(error);
  }
  return isThenable(value) ? (value as Promise<T>).then(next, failedForGood) : next(value as T);
}
