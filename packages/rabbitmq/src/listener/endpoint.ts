import type { Delivery } from '../delivery/delivery.js';
import type { Handle } from '../delivery/step.js';
import type { Address } from '../message/message.js';
import type { MaybePromise } from '../support/maybe-promise.js';

/** The users' code behind a listener. */
export interface Endpoint {
  /** Converts the payload and calls the handler. */
  readonly invoke: Handle;
  /** Converts one payload of a batch. Throws or rejects if it is unfit. */
  readonly readMember?: (delivery: Delivery) => MaybePromise<unknown>;
  /** What validates the payload, for the start-up line. It begins with "none" if nothing does. */
  readonly validation?: () => string;
  /** Where a delivery's result goes if it has no reply address. */
  readonly sendTo?: (delivery: Delivery) => Address | undefined;
  /** All that `sendTo` can return. */
  readonly destinations?: readonly Address[];
}
