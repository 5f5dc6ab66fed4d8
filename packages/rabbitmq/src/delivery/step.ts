import type { Message } from '../message/message.js';
import type { MaybePromise } from '../support/maybe-promise.js';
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

/** `done` is acked, `returned` goes back to its queue, and `rejected` is left to the broker's dead-lettering. */
export type Outcome = Done | Failed | { kind: 'returned' } | { kind: 'rejected' };

/** Never throws and never rejects: a failure is an outcome. */
export type Handle = (delivery: Delivery) => MaybePromise<Outcome>;

export type Step = (next: Handle) => Handle;

export const DONE: Outcome = { kind: 'done' };
export const RETURNED: Outcome = { kind: 'returned' };
export const REJECTED: Outcome = { kind: 'rejected' };

export const failed = (error: unknown): Failed => ({ kind: 'failed', error, final: false });
export const failedForGood = (error: unknown): Failed => ({ kind: 'failed', error, final: true });
