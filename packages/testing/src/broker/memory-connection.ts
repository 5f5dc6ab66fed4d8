import type { ConnectionSettings, DriverChannel, DriverConnection } from 'nestjs-warren';
import type { Scheduler } from '../time/scheduler.js';
import type { MemoryBroker } from './memory-broker.js';
import { MemoryChannel, type ChannelOwner } from './memory-channel.js';

/** A connection that never drops. */
export class MemoryConnection implements DriverConnection, ChannelOwner {
  readonly user: string | undefined;
  private readonly channels = new Set<MemoryChannel>();
  private closed = false;

  constructor(
    readonly broker: MemoryBroker,
    readonly scheduler: Scheduler,
    { credentials, addresses }: ConnectionSettings,
  ) {
    const login = credentials ?? addresses[0];
    this.user = typeof login === 'object' ? login.username : undefined;
  }

  async openChannel(): Promise<DriverChannel> {
    await new Promise<void>((resolve) => this.scheduler.tasks.later(resolve));
    if (this.closed) throw new Error('The connection is closed');
    const channel = new MemoryChannel(this);
    this.channels.add(channel);
    channel.onClose(() => this.channels.delete(channel));
    return channel;
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.all(Array.from(this.channels, (channel) => channel.close()));
    for (const { name, owner } of this.broker.queues.values())
      if (owner === this) this.broker.deleteQueue(name);
  }
}
