import { Changes } from '../support/changes.js';

/** Lets one marked message run at a time. One for the app, since a crash takes all of it. */
export class SuspectLock {
  private readonly changes = new Changes();
  private holder?: object;

  /** Waits until `holder` has the lock, or `signal` aborts. */
  async take(holder: object, signal: AbortSignal): Promise<void> {
    await this.changes.until(() => (this.holder ??= holder) === holder, signal);
  }

  /** Does nothing unless `holder` has the lock. */
  release(holder: object): void {
    if (this.holder !== holder) return;
    this.holder = undefined;
    this.changes.notify();
  }
}
