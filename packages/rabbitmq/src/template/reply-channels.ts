import type { DriverChannel } from '../connection/driver.js';
import type { Message } from '../message/message.js';
import { DIRECT_REPLY_TO } from '../message/reply-to.js';
import type { ChannelUser } from '../publishing/outlet.js';
import { Changes } from '../support/changes.js';

/** The channels that requests go on. Each takes their replies too, and is kept while any is awaited. */
export class ReplyChannels implements ChannelUser {
  private readonly awaited = new WeakMap<DriverChannel, number>();
  private readonly changes = new Changes();

  /** `lost` is told of a channel that closed while replies were awaited on it. */
  constructor(
    private readonly receive: (reply: Message) => void,
    private readonly lost: (channel: DriverChannel) => void,
  ) {}

  prepare(channel: DriverChannel): Promise<void> {
    channel.onClose(() => this.awaitedOn(channel) > 0 && this.lost(channel));
    return channel.consume(DIRECT_REPLY_TO, { noAck: true }, (reply) => reply && this.receive(reply));
  }

  whenDoneWith(channel: DriverChannel): Promise<void> {
    return this.changes.until(() => this.awaitedOn(channel) === 0);
  }

  hold(channel: DriverChannel): void {
    this.awaited.set(channel, this.awaitedOn(channel) + 1);
  }

  release(channel: DriverChannel): void {
    const left = this.awaitedOn(channel) - 1;
    this.awaited.set(channel, left);
    if (left === 0) this.changes.notify();
  }

  private awaitedOn(channel: DriverChannel): number {
    return this.awaited.get(channel) ?? 0;
  }
}
