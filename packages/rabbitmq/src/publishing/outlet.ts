import type { Connection } from '../connection/connection.js';
import type { DriverChannel } from '../connection/driver.js';
import type { Changes } from '../support/changes.js';

/** The publishing connection, as a publisher sees it. */
export interface Outlet {
  /** Connected, not blocked, and the topology stands. */
  readonly canPublish: boolean;
  /** When `canPublish` came back after the latest lost connection, by `performance.now()`. */
  readonly recoveredAt: number | undefined;
  readonly changes: Changes;
  readonly closing: AbortSignal;
  whyUnavailable(): string | undefined;
  readonly publishing: Connection;
  finishBeforeClose(chore: Promise<unknown>): Promise<void>;
}

/** For sends that need their channel beyond the confirm, as requests do for their replies. */
export interface ChannelUser {
  prepare(channel: DriverChannel): Promise<void>;
  /** Resolves when the confirmed sends no longer need `channel`. */
  whenDoneWith(channel: DriverChannel): Promise<void>;
}
