import { inWireForm } from '../message/encodable.js';
import type { AddressedMessage } from '../message/message.js';
import { DIRECT_REPLY_TO, isDirectReply } from '../message/reply-to.js';
import type { SendEnded } from '../monitoring/instrumentation.js';
import { onAbort } from '../support/abort.js';
import type { RabbitError } from '../support/errors.js';
import { deferred, ignore, type MaybePromise } from '../support/maybe-promise.js';
import { Backlog } from './backlog.js';
import { Channels } from './channels.js';
import { Lane } from './lane.js';
import type { PublishingBroker } from './publishing-broker.js';
import { Send, type SendCallback, type SendTerms } from './send.js';
import { Watchdog } from './watchdog.js';

/** After this long with no progress, the broker counts as away. */
const STALL_TIME = 5000;
const REMEMBERED_LANES = 10_000;

/** The one way to the broker. It admits a message to the lane of its exchange, and keeps its deadline. */
export class Publisher {
  readonly backlog: Backlog;
  readonly channels: Channels;
  private readonly replyChannels: Channels;
  private readonly lanes = new Map<string, Lane>();
  private readonly watchdog: Watchdog;
  private sends = 0;
  /** The time of the next tick. It is counted in ticks, so that a busy event loop does not look like a silent broker. */
  private now = 0;
  private progressAt = 0;
  private cancelTick?: () => void;

  constructor(private readonly broker: PublishingBroker) {
    this.backlog = new Backlog(broker.options.template);
    this.channels = new Channels(broker);
    this.replyChannels = new Channels(broker, true);
    this.watchdog = new Watchdog(broker);
    broker.changes.watch(() => this.lanes.forEach((lane) => lane.pump()));
  }

  get unconfirmedBytes(): number {
    return Array.from(this.lanes.values()).reduce((sum, lane) => sum + lane.unconfirmedBytes, 0);
  }

  /** Throws if the message cannot be encoded. Otherwise `done` is called once, perhaps before this returns. */
  publish(message: AddressedMessage, terms: SendTerms, done: SendCallback, delivery?: object): Send {
    const { purpose } = terms;
    const { instrumentation, publishing } = this.broker;
    const { exchange, routingKey, body, properties } = message;
    const { connection, node } = publishing.status;
    const ended = instrumentation?.send({
      exchange,
      routingKey,
      body,
      properties,
      purpose,
      delivery,
      connection,
      node,
    });
    try {
      message = inWireForm(message);
    } catch (error) {
      ended?.(error as Error);
      throw error;
    }

    const send = this.admit(message, terms, done, ended);
    if (send.state !== 'settled') this.laneOf(send).add(send);
    return send;
  }

  /** A send that counts towards the backlog, under its caller's limits, and is in no lane yet. */
  admit(message: AddressedMessage, terms: SendTerms, done: SendCallback, ended?: SendEnded): Send {
    const { signal, timeout } = terms;
    let stopLimits = ignore;
    if (this.backlog.size === 0) this.progressAt = this.now;
    const send = new Send(message, terms, ++this.sends, this.now, this.backlog, (error, settled) => {
      stopLimits();
      ended?.(error, settled.channel && { node: this.broker.publishing.status.node });
      done(error, settled);
    });
    const refusal = this.whyNotAdmitted(send);
    if (refusal) send.become('settled', refusal);
    else {
      if (signal || timeout !== undefined) stopLimits = this.limit(send);
      this.cancelTick ??= this.scheduleTick();
    }
    return send;
  }

  /** Resolves once the broker has confirmed the message. */
  async send(it: AddressedMessage, terms: SendTerms, delivery?: object): Promise<void> {
    await this.dispatch(it, terms, delivery);
  }

  /** As `send`, but it throws what it knows at once, and returns nothing for a direct reply that is on its way. */
  dispatch(it: AddressedMessage, given: SendTerms, delivery?: object): MaybePromise<void> {
    const { promise, resolve, reject } = deferred();
    const { purpose, mandatory, timeout, signal } = given;
    const terms = { purpose, mandatory, timeout, signal, atMostOnce: isDirectReply(it) };
    const send = this.publish(it, terms, (error) => (error ? reject(error) : resolve()), delivery);
    if (!terms.atMostOnce || send.state !== 'written' || this.laneOf(send).goesAlone(send)) return promise;
    send.become('settled');
  }

  /** Resolves once an admitted send has settled, or all earlier sends to its exchange have. */
  afterEarlier(send: Send): Promise<void> {
    return new Promise((go) => this.laneOf(send).follow(send, go));
  }

  /** A reply can overtake its request's confirm, and the request must not be sent again after that. */
  replied(send: Send): void {
    if (send.state === 'written') this.laneOf(send).confirm(send);
    else send.become('settled');
  }

  giveUp(send: Send, error: RabbitError): void {
    if (send.state !== 'settled') this.laneOf(send).giveUp(send, error);
  }

  timeOut(send: Send, timeout: number): void {
    const what = `was not confirmed within ${timeout} ms: ${this.whySlow()}`;
    this.giveUp(send, send.givenUp('PUBLISH_TIMEOUT', what));
  }

  /** Also waits for direct replies, which closing the connection would overtake. */
  whenIdle(): Promise<void> {
    return this.backlog.whenEmpty().then(() => this.replyChannels.flush());
  }

  close(): void {
    this.cancelTick?.();
    for (const send of Array.from(this.lanes.values()).flatMap((lane) => lane.stuckSince(Infinity))) {
      this.giveUp(send, send.closed());
    }
  }

  private whyNotAdmitted(send: Send): RabbitError | undefined {
    if (send.terms.signal?.aborted) return send.aborted();
    if (this.broker.closing.aborted) return send.givenUp('CLOSED', 'came after the application had closed');
    const away = !this.broker.canPublish || this.stalled;
    return this.backlog.exceeds(away ? 'outage' : 'ceiling') ? this.noRoom(send) : undefined;
  }

  private get stalled(): boolean {
    return this.now - this.progressAt > STALL_TIME;
  }

  private noRoom(send: Send): RabbitError {
    return send.givenUp('BUFFER_FULL', `found no room among the waiting sends: ${this.whySlow()}`);
  }

  private whySlow(): string {
    return this.broker.whyUnavailable()?.replace(/\.$/, '') ?? 'the broker is not confirming fast enough';
  }

  /** Applies the caller's own timeout and signal, and returns the function that ends them. */
  private limit(send: Send): () => void {
    const { signal, timeout = Infinity } = send.terms;
    const { sendClock } = this.broker;
    const cancel = timeout < Infinity ? sendClock.after(timeout, () => this.timeOut(send, timeout)) : ignore;
    const unsubscribe = signal && onAbort(signal, () => this.giveUp(send, send.aborted()));
    return () => {
      cancel();
      unsubscribe?.();
    };
  }

  /** Direct replies have a lane of their own, since no queue can hold them up. */
  private laneOf({ message: { exchange }, terms }: Send): Lane {
    const name = terms.atMostOnce ? DIRECT_REPLY_TO : exchange;
    const channels = terms.atMostOnce ? this.replyChannels : this.channels;
    let lane = this.lanes.get(name);
    if (!lane) this.lanes.set(name, (lane = new Lane(exchange, this.broker, channels)));
    return lane;
  }

  /** One timer, however many sends there are. */
  private scheduleTick(): () => void {
    const interval = Math.min(250, Math.ceil(this.broker.options.template.timeout / 10));
    return this.broker.sendClock.after(interval, () => {
      const { now } = this;
      this.now += interval;
      this.tick(now);
      const idle = Array.from(this.lanes.values()).every((lane) => lane.idle);
      this.cancelTick = idle || this.broker.closing.aborted ? undefined : this.scheduleTick();
    });
  }

  private tick(now: number): void {
    const { backlog, channels, lanes } = this;
    const { timeout } = this.broker.options.template;
    for (const lane of lanes.values()) if (lane.takeProgress()) lane.progressed((this.progressAt = now));
    if (this.stalled && backlog.exceeds('outage')) {
      const unwritten = Array.from(lanes.values()).flatMap((lane) => lane.unwritten);
      for (const send of unwritten.sort((a, b) => b.number - a.number))
        if (backlog.exceeds('outage')) send.become('settled', this.noRoom(send));
    }
    let oldest: Send | undefined;
    for (const [name, lane] of lanes) {
      // A lane that waits for a channel waits its turn behind the other lanes.
      if (this.progressAt === now && channels.keepsWaiting(lane)) lane.progressed(now);
      for (const send of lane.stuckSince(now - timeout)) {
        if (send.terms.timeout === undefined) this.timeOut(send, timeout);
      }
      lane.compact(backlog.size);
      lane.pump();
      if (lane.idle && lanes.size > REMEMBERED_LANES) lanes.delete(name);
      const written = lane.oldestWritten;
      if (written && written.since < (oldest?.since ?? Infinity)) oldest = written;
    }
    channels.closeIdle(true);
    this.watchdog.check(oldest, now);
  }
}
