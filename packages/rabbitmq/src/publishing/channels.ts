import type { DriverChannel } from '../connection/driver.js';
import type { Message } from '../message/message.js';
import { DIRECT_REPLY_TO } from '../message/reply-to.js';
import { backoff, type SendClock } from '../support/time.js';
import type { Lane } from './lane.js';
import type { PublishingBroker } from './publishing-broker.js';
import { transitTime } from './watchdog.js';

/** Busy lanes beyond this many share channels. */
const LANE_CHANNELS = 8;
/** With those of sends that go alone, and those that only wait for replies. */
const MAX_CHANNELS = 64;
/** Paces the replacement of channels while a full queue keeps nacking. */
const SHORTEST_LIFE = 1000;

/** Direct reply-to answers a request on the channel that sent it. */
export interface ReplyListener {
  receive(reply: Message): void;
  lost(channel: ConfirmChannel): void;
}

/** A channel, and who needs it: lanes with unconfirmed sends, and requests that await their replies. */
export class ConfirmChannel {
  readonly lanes = new Set<Lane>();
  /** The lane that last found it idle. */
  owner?: Lane;
  exclusive = false;
  private replies = 0;
  private retireAt?: number;
  private readonly openedAt: number;

  constructor(
    readonly driver: DriverChannel,
    private readonly clock: SendClock,
    private readonly freed: () => void,
  ) {
    this.openedAt = clock.now();
  }

  get idle(): boolean {
    return this.lanes.size === 0 && this.replies === 0;
  }

  get retired(): boolean {
    return this.driver.closed || (this.retireAt !== undefined && this.clock.now() >= this.retireAt);
  }

  /** It takes no more sends, and is closed once it is idle. */
  retire(): void {
    this.retireAt = this.openedAt;
  }

  /** RabbitMQ 3.10 nacks for good on a channel that first met a queue while its leader was away. */
  nacked(): void {
    this.retireAt ??= this.openedAt + SHORTEST_LIFE;
  }

  join(lane: Lane, exclusive: boolean): void {
    if (this.idle) this.owner = lane;
    this.exclusive = exclusive;
    this.lanes.add(lane);
  }

  leave(lane: Lane): void {
    this.lanes.delete(lane);
    this.exclusive = false;
    this.freed();
  }

  awaitReply(): void {
    this.replies++;
  }

  replyEnded(): void {
    if (--this.replies === 0) this.freed();
  }
}

/** The bounded set of a publisher's channels. It opens one at a time, while a lane waits. */
export class Channels {
  private readonly all = new Set<ConfirmChannel>();
  private readonly waiting = new Set<Lane>();
  private opening = false;
  /** The broker may allow fewer channels than there are lanes. */
  private lastOpenFailed = false;
  private replies?: ReplyListener;

  constructor(
    private readonly broker: PublishingBroker,
    private readonly repliesOnly = false,
  ) {}

  /** A channel that `lane` has joined. If there is none, the lane is pumped when there may be one. */
  take(lane: Lane, exclusive: boolean): ConfirmChannel | undefined {
    const channel = this.choose(lane, exclusive);
    if (channel) {
      this.waiting.delete(lane);
      channel.join(lane, exclusive);
    } else {
      this.waiting.add(lane);
      this.closeIdle();
      if (!this.opening && this.all.size < MAX_CHANNELS) void this.open();
    }
    return channel;
  }

  keepsWaiting(lane: Lane): boolean {
    return this.waiting.has(lane);
  }

  /** From now on every channel takes replies. An app that makes no request never asks the broker for them. */
  takeReplies(listener: ReplyListener): void {
    if (this.replies) return;
    this.replies = listener;
    for (const channel of this.all) channel.retire();
  }

  /** Closes the retired channels that nobody needs, and with `surplus` also those that a burst left behind. */
  closeIdle(surplus = false): void {
    for (const channel of this.all) {
      if (!channel.idle || !(channel.retired || (surplus && this.all.size > LANE_CHANNELS))) continue;
      this.all.delete(channel);
      void channel.driver.close();
    }
  }

  /** Resolves once the broker has read all that was written. */
  async flush(): Promise<void> {
    await Promise.allSettled(Array.from(this.all, ({ driver }) => driver.roundTrip()));
  }

  private choose(lane: Lane, exclusive: boolean): ConfirmChannel | undefined {
    const usable = Array.from(this.all).filter((it) => !it.retired && !it.exclusive);
    // With no channel left to open, it puts waiting requests at risk rather than wait for their replies.
    const spare = this.all.size < MAX_CHANNELS ? [] : usable;
    if (exclusive) return usable.find((it) => it.idle) ?? spare.findLast((it) => it.lanes.size === 0);
    const first = usable.slice(0, LANE_CHANNELS);
    const own = first.find((it) => it.owner === lane) ?? first.find((it) => it.idle);
    if (own || (this.all.size < LANE_CHANNELS && !this.lastOpenFailed)) return own;
    return first.sort((a, b) => a.lanes.size - b.lanes.size)[0];
  }

  private async open(): Promise<void> {
    const { broker, replies, repliesOnly } = this;
    this.opening = true;
    const options = { repliesOnly, transitTime: (): number => transitTime(broker) };
    let driver: DriverChannel | undefined;
    try {
      driver = await broker.publishing.openChannel('confirm', options);
      if (replies) await driver.consume(DIRECT_REPLY_TO, { noAck: true }, (it) => it && replies.receive(it));
      if (replies === this.replies && !driver.closed) this.add(driver);
      else void driver.close();
    } catch {
      void driver?.close();
      if (broker.canPublish) await new Promise<void>((end) => broker.sendClock.after(backoff(1), end));
    }
    this.opening = false;
    this.lastOpenFailed = !driver;
    this.wake();
  }

  private add(driver: DriverChannel): void {
    const channel = new ConfirmChannel(driver, this.broker.sendClock, () => this.wake());
    this.all.add(channel);
    driver.onReturn((...returned) => channel.lanes.forEach((lane) => lane.returned(...returned)));
    driver.onClose((refusal) => {
      this.all.delete(channel);
      for (const lane of Array.from(channel.lanes)) lane.channelClosed(refusal);
      if (!channel.idle) this.replies?.lost(channel);
    });
  }

  private wake(): void {
    this.closeIdle();
    for (const lane of this.waiting) {
      this.waiting.delete(lane);
      lane.pump();
      if (this.waiting.has(lane)) return;
    }
  }
}
