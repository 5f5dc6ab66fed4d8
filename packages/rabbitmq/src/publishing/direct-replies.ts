import type { DriverChannel } from '../connection/driver.js';
import type { AddressedMessage } from '../message/message.js';
import { ignore } from '../support/maybe-promise.js';
import { endsWithin, systemClock } from '../support/time.js';
import type { Outlet } from './outlet.js';

const CHECK_AFTER = 20;
const PATIENCE = 1000;

/**
 * A cheaper way for replies over direct reply-to. No queue stores them, so a confirm says only that the broker
 * has read one, and a single round trip says as much for all that were written before it.
 */
export class DirectReplies {
  private channel?: DriverChannel;
  private opening = false;
  private unchecked: AddressedMessage[] = [];

  /** `resend` gets the replies that the broker may not have read. A caller drops one that comes twice. */
  constructor(
    private readonly outlet: Outlet,
    private readonly resend: (reply: AddressedMessage) => void,
  ) {}

  /** Says whether it has taken the reply. */
  write(reply: AddressedMessage): boolean {
    const { channel } = this;
    if (!this.outlet.canPublish) return false;
    if (!channel || channel.closed) return this.open();
    try {
      channel.publish(reply, false);
    } catch {
      return false;
    }
    if (this.unchecked.push(reply) === 1) void this.outlet.finishBeforeClose(this.check(channel));
    return true;
  }

  private async check(channel: DriverChannel): Promise<void> {
    const replies = this.unchecked;
    await systemClock.sleep(CHECK_AFTER);
    if (this.unchecked === replies) this.unchecked = [];
    let read = false;
    await endsWithin(
      PATIENCE,
      channel.roundTrip().then(() => (read = true)),
    );
    if (read) return;
    void channel.close();
    for (const reply of replies) this.resend(reply);
  }

  private open(): false {
    if (this.opening) return false;
    this.opening = true;
    void this.outlet.publishing
      .openChannel()
      .then((channel) => {
        this.channel = channel;
        this.unchecked = [];
      }, ignore)
      .then(() => (this.opening = false));
    return false;
  }
}
