import { setImmediate } from 'node:timers';
import { Semaphore } from '../support/semaphore.js';
import type { DriverChannel } from './driver.js';

/** Lends channels for work that the broker may answer by closing one. */
export class ChannelPool {
  private readonly slots: Semaphore;
  private readonly idle: DriverChannel[] = [];
  private users = 0;

  /** Unless `keepIdle`, the channels are closed when the work runs out. */
  constructor(
    private readonly open: () => Promise<DriverChannel>,
    size: number,
    private readonly keepIdle = false,
  ) {
    this.slots = new Semaphore(size);
  }

  async use<T>(work: (channel: DriverChannel) => Promise<T>): Promise<T> {
    this.users++;
    await this.slots.acquire();
    let channel: DriverChannel | undefined;
    try {
      do channel = this.idle.pop();
      while (channel?.closed);
      channel ??= await this.open();
      const result = await work(channel);
      this.idle.push(channel);
      return result;
    } catch (error) {
      // A call that failed may have left the channel waiting for a reply that never comes.
      void channel?.close();
      throw error;
    } finally {
      this.slots.release();
      if (--this.users === 0 && !this.keepIdle) setImmediate(() => this.users === 0 && void this.close());
    }
  }

  async close(): Promise<void> {
    await Promise.all(this.idle.splice(0).map((channel) => channel.close()));
  }
}
