import { viaHelper } from '../../admin/helper-queue.js';
import type { Broker } from '../../broker/broker.js';
import { ReplyCode, replyCodeOf } from '../../connection/driver.js';
import { assertInteger, inWireForm } from '../../message/encodable.js';
import type { AddressedMessage } from '../../message/message.js';
import type { Send } from '../../publishing/send.js';
import { invalidMessage, isRabbitError, type RabbitError } from '../../support/errors.js';
import { ignore } from '../../support/maybe-promise.js';
import { holdSend } from '../held-send.js';
import type { SendOptions } from '../send-options.js';
import { MAX_DELAY } from './delay-queues.js';
import type { Delays, Enclosed } from './delays.js';

const PAUSE = 250;

/** Stores each delayed message in its delay queue, after the earlier sends to its exchange have settled. */
export class DelayedSender {
  private released = 0;

  constructor(
    private readonly broker: Broker,
    private readonly delays: Delays,
  ) {}

  /** Throws what can be known at once. */
  send(given: AddressedMessage, mandatory: boolean, options: SendOptions): Promise<void> {
    const { broker } = this;
    const { timeout, signal } = options;
    const delay = Math.ceil(options.delay as number);
    assertInteger('delay', delay, MAX_DELAY);
    const message = inWireForm(given);
    if (!broker.options.declare) {
      throw invalidMessage(
        'A delay needs queues of its own, but declare is false. Turn it on, or delay the message in the outbox.',
      );
    }
    if (message.properties.userId !== undefined)
      throw invalidMessage(
        'A delayed message cannot have a userId: another user may move it on. Leave it out.',
      );

    const due = broker.clock.timeIn(delay);
    const prepare = async (): Promise<Enclosed> => {
      const enclosed = await this.delays.prepare(message, delay, { due, mandatory });
      // Now, while a closing app waits for the send. A queue that cannot be declared may still take it.
      await broker.declarer.declareHelper(enclosed.bucket.queue, enclosed.bucket.routes).catch(ignore);
      this.released++;
      return enclosed;
    };
    return holdSend(broker, message, {
      timeout,
      signal,
      wait: (held) => this.keepTrying(held, prepare),
      release: (enclosed, timeLeft) =>
        viaHelper(broker, enclosed.bucket, () => {
          const terms = { purpose: 'send', mandatory: true, signal, timeout: timeout && timeLeft() } as const;
          return broker.publisher.send(enclosed.message, terms);
        }),
    });
  }

  /** Nothing if the send has failed meanwhile. */
  private async keepTrying(held: Send, prepare: () => Promise<Enclosed>): Promise<Enclosed | undefined> {
    const { publisher, sendClock, closing } = this.broker;
    if (held.state !== 'settled') await publisher.afterEarlier(held);
    const cancelTimeout = held.terms.timeout === undefined ? this.limit(held) : ignore;
    try {
      while (held.state !== 'settled') {
        try {
          if (!this.broker.canSend(held.message)) throw new Error('The broker is away');
          return await prepare();
        } catch (error) {
          const refusal = closing.aborted ? held.closed() : refusalOf(held, error as Error);
          if (refusal) throw refusal;
          await new Promise<void>((end) => sendClock.after(PAUSE, end));
        }
      }
      return undefined;
    } finally {
      cancelTimeout();
    }
  }

  /** Times it out once no delayed send has been released for the default timeout. Returns the function that cancels that. */
  private limit(held: Send): () => void {
    const { publisher, sendClock, options } = this.broker;
    const { timeout } = options.template;
    const { released } = this;
    let cancel = sendClock.after(timeout, () => {
      if (this.released === released) publisher.timeOut(held, timeout);
      else cancel = this.limit(held);
    });
    return () => cancel();
  }
}

/** Nothing for an error that a lost connection explains. */
function refusalOf(send: Send, error: Error): RabbitError | undefined {
  const code = replyCodeOf(error);
  if (code === ReplyCode.notFound || code === ReplyCode.accessRefused) return send.refused(error);
  if (!isRabbitError(error) || error.code === 'CONNECTION_FAILED') return undefined;
  return send.error(error.code, `was not sent. ${error.message}`, error, 'not-sent');
}
