import { ChannelPool } from '../connection/channel-pool.js';
import type { DriverChannel } from '../connection/driver.js';
import type { AddressedMessage } from '../message/message.js';
import { invalidMessage, messageOf, type RabbitError } from '../support/errors.js';
import { deferred } from '../support/maybe-promise.js';
import { backoff, systemClock } from '../support/time.js';
import { Backlog, type BacklogLimits } from './backlog.js';
import { Lane } from './lane.js';
import type { ChannelUser, Outlet } from './outlet.js';
import { returnKeyOf, type Send } from './send.js';
import { SharedChannel } from './shared-channel.js';
import { FAILOVER_ADDRESSES, Trust } from './trust.js';
import { Watchdog } from './watchdog.js';

const PROBE_CHANNELS = 8;
// A request keeps its channel until the reply, and in a failover many go alone.
const HELD_PROBE_CHANNELS = 2 * FAILOVER_ADDRESSES;
const REMEMBERED_EXCHANGES = 10_000;

/**
 * Gets sends confirmed, in order for each exchange, through any outage. The broker answers a bad send by closing
 * its channel, so a send that may be bad goes alone on a borrowed channel, and the rest share one.
 */
export class Publisher {
  private readonly lanes = new Map<string, Lane>();
  private readonly backlog: Backlog;
  private readonly watchdog = new Watchdog();
  private readonly probes: ChannelPool;
  private readonly shared: SharedChannel;
  private readonly trust: Trust;
  private closed = false;

  constructor(
    private readonly outlet: Outlet,
    private readonly limits: BacklogLimits,
    private readonly user?: ChannelUser,
  ) {
    this.backlog = new Backlog(limits, () => this.sweep());
    this.probes = new ChannelPool(() => this.open(), user ? HELD_PROBE_CHANNELS : PROBE_CHANNELS);
    this.shared = new SharedChannel({
      closing: outlet.closing,
      open: () => this.open(),
      whenDoneWith: async (channel) => user?.whenDoneWith(channel),
      ready: () => this.pumpAll(),
      lost: (refusal) => this.recallAll(refusal),
    });
    this.trust = new Trust(outlet);
    outlet.changes.watch(() => this.outletChanged());
  }

  enqueue(send: Send): void {
    this.backlog.add(send);
    if (this.closed)
      return this.settle(send, send.givenUp('CLOSED', 'came after the application had closed'));
    if (this.backlog.overLimit && (!this.outlet.canPublish || this.backlog.stalled)) return this.shed(send);
    const lane = this.lanes.get(send.message.exchange) ?? this.addLane(send.message.exchange);
    lane.waiting.push(send);
    this.pump(lane);
  }

  /** Ends a send that is still unanswered. It is not written after this. */
  giveUp(send: Send, error: RabbitError | undefined): void {
    if (send.settled) return;
    const lane = this.lanes.get(send.message.exchange);
    lane?.land(send);
    this.settle(send, error);
    // It may stay in its lane behind older sends, but its body need not.
    send.message = { ...send.message, body: Buffer.alloc(0) };
    // Later, so that sends given up in one go do not make room for each other.
    if (lane) queueMicrotask(() => this.pump(lane));
  }

  timeOut(send: Send, timeout: number): void {
    const why = this.outlet.whyUnavailable();
    const what = `was not confirmed within ${timeout} ms${why ? `: ${why.replace(/\.$/, '')}` : ''}`;
    this.giveUp(send, send.givenUp('PUBLISH_TIMEOUT', what));
  }

  whenIdle(): Promise<void> {
    return this.backlog.whenEmpty();
  }

  close(): void {
    this.closed = true;
    for (const lane of this.lanes.values()) {
      lane.recall();
      for (let send; (send = lane.waiting.shift());) {
        if (!send.settled)
          this.settle(send, send.givenUp('CLOSED', 'was unconfirmed when the application closed'));
      }
    }
    this.backlog.stopTicking();
  }

  private addLane(exchange: string): Lane {
    if (this.lanes.size >= REMEMBERED_EXCHANGES) {
      for (const [name, lane] of this.lanes) if (lane.idle) this.lanes.delete(name);
    }
    const lane = new Lane();
    this.lanes.set(exchange, lane);
    return lane;
  }

  private outletChanged(): void {
    if (this.outlet.canPublish) return this.pumpAll();
    this.watchdog.excuse();
    // The next connection may be to a broker that has lost its exchanges.
    if (!this.outlet.publishing.up) for (const lane of this.lanes.values()) lane.proven = false;
  }

  private pumpAll(): void {
    for (const lane of this.lanes.values()) this.pump(lane);
  }

  private pump(lane: Lane): void {
    for (let send; this.outlet.canPublish && !lane.probing && (send = lane.peek());) {
      const channel = this.shared.get();
      if (this.trust.doubts(lane, send)) {
        if (lane.flying.size === 0) void this.probe(lane);
        return;
      }
      if (!channel || !lane.hasRoomFor(send)) return;
      this.writeShared(channel, lane, send);
    }
  }

  private writeShared(channel: DriverChannel, lane: Lane, send: Send): void {
    this.write(channel, lane, send, (nack) => {
      if (channel.closed) return;
      this.shared.answered(nack);
      this.confirm(lane, send, nack);
      this.pump(lane);
    });
    if (send.channel === channel) this.shared.written();
  }

  private write(channel: DriverChannel, lane: Lane, send: Send, confirmed: (nack: unknown) => void): void {
    lane.takeOff(send);
    send.returned = undefined;
    try {
      channel.publish(send.message, send.mandatory, confirmed);
      send.channel = channel;
    } catch (error) {
      // A closing channel throws too. The send is then recalled with the others in flight.
      if (channel.closed || (error as Error).name === 'IllegalOperationError') return;
      this.giveUp(send, invalidMessage(`The message cannot be encoded: ${messageOf(error)}`, error));
    }
  }

  private confirm(lane: Lane, send: Send, nack: unknown): void {
    lane.confirmedAt = performance.now();
    this.backlog.progressed();
    this.watchdog.answered(send);
    if (send.settled) return;
    lane.land(send);
    this.settle(send, send.answered(nack));
  }

  private settle(send: Send, error: RabbitError | undefined): void {
    this.backlog.remove(send);
    send.settle(error);
  }

  private async open(): Promise<DriverChannel> {
    const channel = await this.outlet.publishing.openChannel('confirm');
    await this.user?.prepare(channel);
    channel.onReturn((message: AddressedMessage, replyCode, replyText) => {
      const send = this.lanes.get(message.exchange)?.flying.get(returnKeyOf(message));
      if (send?.channel === channel) send.returned = { ...send.message, replyCode, replyText };
    });
    return channel;
  }

  private recallAll(refusal: Error | undefined): void {
    for (const lane of this.lanes.values()) {
      if (lane.probing) continue;
      const recalled = lane.recall();
      if (refusal) lane.suspects += recalled;
    }
    // Later: when the connection is lost, its channels hear of it first.
    setImmediate(() => this.pumpAll());
  }

  private async probe(lane: Lane): Promise<void> {
    lane.probing = true;
    const ended = deferred<number | undefined>();
    this.probes
      .use(async (channel) => {
        const send = this.outlet.canPublish ? lane.peek() : undefined;
        ended.resolve(send && (await this.sendAlone(channel, lane, send)));
        await this.user?.whenDoneWith(channel);
      })
      .catch(() => ended.resolve(backoff(1)));
    const wait = await ended.promise;
    if (wait) await systemClock.sleep(wait, this.outlet.closing);
    lane.probing = false;
    this.pump(lane);
  }

  /** Resolves when the send is answered, refused, given up or cut off, with any wait before the lane goes on. */
  private async sendAlone(channel: DriverChannel, lane: Lane, send: Send): Promise<number | undefined> {
    const behind = lane.waiting.length - 1;
    const end = deferred<{ nack?: unknown; refusal?: Error; answered?: true }>();
    const stopWatching = channel.onClose((refusal) => end.resolve({ refusal }));
    send.whenSettled(() => end.resolve({}));
    this.write(channel, lane, send, (nack) => channel.closed || end.resolve({ nack, answered: true }));
    const { nack, refusal, answered } = await end.promise;
    stopWatching();

    const wait = nack ? this.trust.waitAfterNack() : undefined;
    if (answered && !wait) {
      this.trust.learn(lane, send);
      this.confirm(lane, send, nack);
    } else if (refusal) this.blame(lane, send, refusal, behind);
    else lane.recall();
    // A late answer would be taken for the next send's, and a channel that has nacked may go on nacking.
    if (!answered || nack) void channel.close();
    return wait;
  }

  /** Fails a send that the broker refused. If its exchange is missing, so is that of those that waited behind it. */
  private blame(lane: Lane, send: Send, refusal: Error, behind: number): void {
    const error = send.refused(refusal);
    if (lane.suspects > 0) for (const other of this.lanes.values()) other.suspects = 0;
    lane.confirmedAt = performance.now();
    this.giveUp(send, error);
    if (error.code !== 'EXCHANGE_NOT_FOUND') return;
    lane.proven = false;
    for (let next; behind-- > 0 && (next = lane.waiting.shift());) this.giveUp(next, error);
  }

  private sweep(): void {
    const { timeout } = this.limits;
    const silence = this.outlet.canPublish && this.watchdog.check(() => this.oldestInFlight());
    if (silence) this.outlet.publishing.restart(`the broker did not confirm a send within ${silence} ms`);
    for (const lane of this.lanes.values()) {
      for (const send of Array.from(lane.overdue(performance.now() - timeout))) this.timeOut(send, timeout);
      lane.peek();
      while (this.backlog.stalled && this.backlog.overLimit && !lane.waiting.isEmpty()) {
        const newest = lane.waiting.pop() as Send;
        if (!newest.settled) this.shed(newest);
      }
      // Nothing else says that a failover's time is up.
      this.pump(lane);
    }
  }

  private oldestInFlight(): Send | undefined {
    const heads = [...this.lanes.values()].flatMap(({ flying }) => flying.values().next().value ?? []);
    return heads.sort((a, b) => a.since - b.since)[0];
  }

  private shed(send: Send): void {
    const why = this.outlet.whyUnavailable()?.replace(/\.$/, '') ?? 'the broker is not confirming';
    this.settle(
      send,
      send.givenUp('BUFFER_FULL', `found no room among the waiting sends (maxPending): ${why}`),
    );
  }
}
