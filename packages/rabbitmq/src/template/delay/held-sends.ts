import type { Broker } from '../../broker/broker.js';
import { ReplyCode, replyCodeOf } from '../../connection/driver.js';
import type { AddressedMessage } from '../../message/message.js';
import type { Send, SendTerms } from '../../publishing/send.js';
import { isRabbitError, type RabbitError } from '../../support/errors.js';
import { deferred } from '../../support/maybe-promise.js';

const PAUSE = 250;

/** Holds each delayed send, under the limits of any send, until it may be stored. */
export class HeldSends {
  private released = 0;

  constructor(private readonly broker: Broker) {}

  /** Calls `prepare` after the earlier sends to the exchange, so that it cannot overtake them. Then `store` takes over. */
  hold<T>(
    message: AddressedMessage,
    terms: SendTerms,
    prepare: () => Promise<T>,
    store: (prepared: T) => Promise<void>,
  ): Promise<void> {
    const { promise, resolve, reject } = deferred();
    const send = this.broker.publisher.admit(message, terms, (error) => error && reject(error));
    const release = (prepared: T): void => {
      this.released++;
      // Before it leaves the backlog, so that a closing app keeps waiting.
      if (send.state !== 'settled') store(prepared).then(resolve, reject);
      send.become('settled');
    };
    if (send.state !== 'settled') void this.keepTrying(send, () => prepare().then(release));
    return promise;
  }

  private async keepTrying(send: Send, work: () => Promise<void>): Promise<void> {
    const { publisher, sendClock, closing } = this.broker;
    await publisher.afterEarlier(send);
    const cancelDeadline = send.terms.timeout === undefined ? this.limit(send) : undefined;
    while (send.state !== 'settled') {
      try {
        if (!this.broker.canSend(send.message)) throw new Error('The broker is away');
        await work();
      } catch (error) {
        const refusal = closing.aborted ? send.closed() : refusalOf(send, error as Error);
        if (refusal) send.become('settled', refusal);
        else await new Promise<void>((end) => sendClock.after(PAUSE, end));
      }
    }
    cancelDeadline?.();
  }

  /** Times it out once no held send has been released for the default timeout. Returns the function that cancels that. */
  private limit(send: Send): () => void {
    const { publisher, sendClock, options } = this.broker;
    const { timeout } = options.template;
    const { released } = this;
    let cancel = sendClock.after(timeout, () => {
      if (this.released === released) publisher.timeOut(send, timeout);
      else cancel = this.limit(send);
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
