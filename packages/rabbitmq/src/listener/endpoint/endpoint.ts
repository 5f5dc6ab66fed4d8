import type { MessageContract } from '../../contract/message-contract.js';
import type { Delivery } from '../../delivery/delivery.js';
import type { Handle } from '../../delivery/step.js';
import type { Address } from '../../message/message.js';
import type { PayloadTarget } from '../../message/payload/payload-binding.js';
import type { MaybePromise } from '../../support/maybe-promise.js';

/** Where a handler's results go. */
export interface Destination extends Address {
  contract?: MessageContract;
}

/** One kind of message that a listener takes. */
export interface HandlerDescription {
  contract?: MessageContract;
  /** What is known of its payload. */
  payload: PayloadTarget;
  /** Whether the parameter is a list, so that `payload.type` describes each item. */
  list: boolean;
  /** What its `@RabbitHandler` selects by. */
  type?: string | readonly string[];
  key?: string | readonly string[];
}

/** The users' code behind a listener. */
export interface Endpoint {
  /** Converts the payload and calls the handler. */
  readonly invoke: Handle;
  /** Converts one payload of a batch. Throws or rejects if it is unfit. */
  readonly readMember?: (delivery: Delivery) => MaybePromise<unknown>;
  /** What validates the payload, for the start-up line. It begins with "none" if nothing does. */
  readonly validation?: () => string;
  /** Where a delivery's result goes if it has no reply address. */
  readonly sendTo?: (delivery: Delivery) => Destination | undefined;
  /** All that `sendTo` can return. */
  readonly destinations?: readonly Destination[];
  /** Which of several handlers a delivery is for. Throws or rejects if none is. `sendTo` needs it to have settled. */
  readonly choose?: (delivery: Delivery) => MaybePromise<Endpoint>;
  readonly handlers?: readonly HandlerDescription[];
}
