import { deferred, type Deferred } from '../support/maybe-promise.js';
import type { Send } from './send.js';

export interface BacklogLimits {
  timeout: number;
  maxPending: number;
  maxPendingBytes: number;
}

const STALL_TIME = 5000;

/** Counts the unsettled sends, and ticks while there are any: one timer, however many they are. */
export class Backlog {
  private sends = 0;
  private bytes = 0;
  private timer?: NodeJS.Timeout;
  private emptied?: Deferred<void>;
  /** In ticks and not by the clock, so that a long burst of our own does not look like a silent broker. */
  private silentFor = 0;

  constructor(
    private readonly limits: BacklogLimits,
    private readonly onTick: () => void,
  ) {}

  /** Whether the broker has confirmed nothing for a while, whatever the connection's state says. */
  get stalled(): boolean {
    return this.silentFor >= STALL_TIME;
  }

  get overLimit(): boolean {
    return this.sends > this.limits.maxPending || this.bytes > this.limits.maxPendingBytes;
  }

  add(send: Send): void {
    this.sends++;
    this.bytes += send.bytes;
    this.timer ??= this.startTicking();
  }

  remove(send: Send): void {
    this.bytes -= send.bytes;
    if (--this.sends > 0) return;
    this.silentFor = 0;
    this.emptied?.resolve();
    this.emptied = undefined;
  }

  progressed(): void {
    this.silentFor = 0;
  }

  async whenEmpty(): Promise<void> {
    if (this.sends > 0) await (this.emptied ??= deferred()).promise;
  }

  stopTicking(): void {
    clearInterval(this.timer);
    this.timer = undefined;
  }

  private startTicking(): NodeJS.Timeout {
    const interval = Math.min(250, Math.ceil(this.limits.timeout / 10));
    return setInterval(() => {
      if (this.sends === 0) return this.stopTicking();
      this.silentFor += interval;
      this.onTick();
    }, interval);
  }
}
