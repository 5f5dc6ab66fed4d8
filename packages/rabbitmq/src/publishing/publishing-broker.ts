import type { Connection } from '../connection/connection.js';
import type { AddressedMessage } from '../message/message.js';
import type { Instrumentation } from '../monitoring/instrumentation.js';
import type { Changes } from '../support/changes.js';
import type { SendClock } from '../support/time.js';

export interface SendLimits {
  timeout: number;
  maxPending: number;
  maxPendingBytes: number;
}

/** The broker, as a publisher sees it. */
export interface PublishingBroker {
  readonly options: { name?: string; template: SendLimits };
  readonly sendClock: SendClock;
  readonly publishing: Connection;
  readonly instrumentation?: Instrumentation;
  readonly changes: Changes;
  readonly closing: AbortSignal;
  /** Connected, not blocked, and the topology stands. */
  readonly canPublish: boolean;
  /** Of all publishers on the connection. */
  readonly unconfirmedBytes: number;
  /** `canPublish`, and no declaration that the message needs is unanswered. */
  canSend(message: AddressedMessage): boolean;
  whyUnavailable(): string | undefined;
}
