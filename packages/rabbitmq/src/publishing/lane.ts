import Denque from 'denque';
import type { AddressedMessage } from '../message/message.js';
import { messageOf, type RabbitError } from '../support/errors.js';
import type { Channels, ConfirmChannel } from './channels.js';
import type { PublishingBroker } from './publishing-broker.js';
import { Risks } from './risks.js';
import type { Send } from './send.js';

const WINDOW_SENDS = 2048;
const WINDOW_BYTES = 32 * 2 ** 20;

const isQueued = ({ state }: Send): boolean => state === 'queued';
const isUnanswered = ({ unanswered }: Send): boolean => unanswered;

/** Writes the sends to one exchange in call order, and settles each with the broker's answer. */
export class Lane {
  unconfirmedBytes = 0;
  private unconfirmed = 0;
  // All three are oldest first.
  private queued = new Denque<Send>();
  private written = new Denque<Send>();
  private readonly followers = new Denque<{ send: Send; go: () => void }>();
  private channel?: ConfirmChannel;
  /** The only written send, and the number of the last one that was queued behind it then. */
  private alone?: { send: Send; last: number };
  private readonly risks = new Risks();
  /** The highest number that the broker has answered. It has read all that came before. */
  private answeredUpTo = 0;
  private answered = false;
  private bytesSent?: number;
  private progressAt = 0;

  constructor(
    private readonly exchange: string,
    private readonly broker: PublishingBroker,
    private readonly channels: Channels,
  ) {}

  get idle(): boolean {
    return this.unconfirmed === 0 && !first(this.queued, isQueued) && this.followers.isEmpty();
  }

  get oldestWritten(): Send | undefined {
    return this.written.peekFront();
  }

  get unwritten(): Send[] {
    return this.queued.toArray().filter(isQueued);
  }

  add(send: Send): void {
    this.queued.push(send);
    this.pump();
  }

  /** Calls `go` once the sends before this one have settled. It is not written here, and holds up none. */
  follow(send: Send, go: () => void): void {
    this.followers.push({ send, go });
    this.pump();
  }

  /** Writes all that may be written now. */
  pump(): void {
    for (let it; (it = this.followers.peekFront()) && this.isFirst(it.send); it.go()) this.followers.shift();
    for (;;) {
      if (this.unconfirmed === 0) this.leaveChannel();
      const send = first(this.queued, isQueued);
      if (!send || this.alone) return;
      if (this.unconfirmed >= WINDOW_SENDS || this.unconfirmedBytes >= WINDOW_BYTES) return;
      if (!this.broker.canSend(send.message)) return;
      const alone = this.risks.mayBeRefused(send);
      // Sends on another channel could overtake, so a lane changes channel only when all is answered.
      if (this.channel && (alone || this.channel.retired)) return;
      this.channel ??= this.channels.take(this, alone);
      if (!this.channel) return;
      if (alone) this.alone = { send, last: (this.queued.peekBack() as Send).number };
      this.write(send, this.channel);
    }
  }

  private isFirst({ state, number, message }: Send): boolean {
    const oldest = this.oldestWritten ?? first(this.queued, isQueued);
    return state === 'settled' || ((oldest?.number ?? Infinity) > number && this.broker.canSend(message));
  }

  private write(send: Send, channel: ConfirmChannel): void {
    const { driver } = channel;
    this.queued.shift();
    this.written.push(send);
    this.unconfirmed++;
    this.unconfirmedBytes += send.bytes;
    send.progressed(this.progressAt);
    send.become('written', channel);
    try {
      driver.publish(send.message, send.terms.mandatory, (nack) => {
        if (driver.closed || send.channel !== channel) return;
        if (nack) channel.nacked();
        this.confirm(send, nack);
      });
    } catch (error) {
      // A closing channel throws too. The send is then queued again with the others.
      if (driver.closed || (error as Error).name === 'IllegalOperationError') return;
      this.stopWaitingFor(send);
      send.become('settled', send.error('INVALID_MESSAGE', `cannot be encoded: ${messageOf(error)}`, error));
    }
  }

  /** Takes the broker's confirm or nack. The reply to a request, which may come first, counts as its confirm. */
  confirm(send: Send, nack?: unknown): void {
    if (!send.unanswered) return;
    if (this.goesAlone(send)) this.risks.passed(send);
    this.stopWaitingFor(send);
    this.answered = true;
    this.answeredUpTo = Math.max(this.answeredUpTo, send.number);
    send.confirm(nack);
    this.pump();
  }

  /** A return has no sequence number, but equal sends come back in order. If in doubt, all go again one at a time. */
  returned(message: AddressedMessage, replyCode: number, replyText: string): void {
    if (message.exchange !== this.exchange) return;
    const fits = this.written.toArray().filter((it) => it.mayHaveComeBackAs(message));
    const send = fits.length === 1 ? fits[0] : fits.find((it) => it.equals(message));
    if (send || fits.length === 0) return send?.cameBack(replyCode, replyText);
    this.risks.suspect(this.unconfirmed);
    this.recall();
  }

  /** Fails the send that caused `refusal`, if that is known. The other written sends go again. */
  channelClosed(refusal: Error | undefined): void {
    const culprit = this.alone;
    if (refusal && culprit) {
      const error = culprit.send.refused(refusal);
      this.risks.reset();
      this.answered = true;
      culprit.send.become('settled', error);
      // The sends that waited behind it target the same missing exchange. For later ones it may exist.
      const behind = error.code === 'EXCHANGE_NOT_FOUND' ? this.queued.toArray() : [];
      for (const it of behind) if (it.number <= culprit.last) it.become('settled', it.refused(refusal));
    } else if (refusal) this.risks.suspect(this.unconfirmed);
    this.recall();
  }

  goesAlone(send: Send): boolean {
    return this.alone?.send === send;
  }

  /** Ends a send that is still unanswered. It is not written after this. */
  giveUp(send: Send, error: RabbitError): void {
    send.become('settled', error);
    if (this.goesAlone(send)) this.recall();
    else this.pumpSoon();
  }

  /** Whether there was progress since the last call: a confirm, or bytes leaving the socket. */
  takeProgress(): boolean {
    const { answered, bytesSent } = this;
    this.answered = false;
    this.bytesSent = this.channel?.driver.bytesSent;
    // On a link that never lasts as long as a send takes, the same bytes would leave for ever.
    const isRepeat = (this.oldestWritten?.writes ?? Infinity) > 2;
    return answered || (bytesSent !== undefined && bytesSent !== this.bytesSent && !isRepeat);
  }

  /** Restarts the deadline of every send but those that the broker has passed over. */
  progressed(now: number): void {
    this.progressAt = now;
    for (const send of this.written.toArray()) if (send.number > this.answeredUpTo) send.progressed(now);
  }

  /** The unsettled sends that have seen no progress after `time`. */
  stuckSince(time: number): Send[] {
    const waiting =
      time < this.progressAt ? [] : [...this.unwritten, ...this.followers.toArray().map((it) => it.send)];
    const sends = [...this.written.toArray(), ...waiting];
    return sends.filter(({ state, since }) => state !== 'settled' && since <= time);
  }

  /** Drops the sends that have ended behind one that has not. */
  compact(unsettled: number): void {
    if (this.queued.length > 2 * unsettled) this.queued = new Denque(this.unwritten);
    this.written = new Denque(this.written.toArray().filter(isUnanswered));
  }

  private stopWaitingFor(send: Send): void {
    send.stopWaiting();
    first(this.written, isUnanswered);
    this.unconfirmed--;
    this.unconfirmedBytes -= send.bytes;
    this.alone = undefined;
  }

  /** Queues the written sends again, in order, and gives up their channel, whose late answers would mislead. */
  private recall(): void {
    this.channel?.retire();
    this.answeredUpTo = 0;
    for (const send of this.written.toArray().filter(isUnanswered).reverse()) {
      this.stopWaitingFor(send);
      send.become(send.terms.atMostOnce ? 'settled' : 'queued');
      this.queued.unshift(send);
    }
    this.pumpSoon();
  }

  private leaveChannel(): void {
    const { channel } = this;
    this.channel = undefined;
    channel?.leave(this);
  }

  /** Sends that are given up together must not make room for each other, and a lost connection tells its channels first. */
  private pumpSoon(): void {
    queueMicrotask(() => this.pump());
  }
}

/** Drops sends from the front until one passes `test`, and returns that one. */
function first(sends: Denque<Send>, test: (send: Send) => boolean): Send | undefined {
  for (let send; (send = sends.peekFront()); sends.shift()) if (test(send)) return send;
  return undefined;
}
