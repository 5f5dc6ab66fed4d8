import type { Declarer } from '../admin/declarer.js';
import type { Leases } from '../admin/leases.js';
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
export interface Outlet {
  readonly options: { name?: string; declare: boolean; template: SendLimits };
  readonly sendClock: SendClock;
  readonly publishing: Connection;
  readonly declarer: Declarer;
  readonly leases: Leases;
  readonly instrumentation?: Instrumentation;
  readonly changes: Changes;
  readonly closing: AbortSignal;
  /** Connected, not blocked, and the topology stands. */
  readonly canPublish: boolean;
  /** When `canPublish` came back after the latest lost connection. */
  readonly recoveredAt: number | undefined;
  /** Of all publishers on the connection. */
  readonly unconfirmedBytes: number;
  awaitsDeclaration(message: AddressedMessage): boolean;
  whyUnavailable(): string | undefined;
}
