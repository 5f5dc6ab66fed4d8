import { copyForReplay, Header, readHistory, type AddressedMessage, type Message } from 'nestjs-warren';
import {
  asTheyCame,
  copyForResend,
  disclose,
  isDeathRecord,
  parseHelperName,
  stamp,
  type Broker,
} from '../../rabbitmq/src/internal.js';

const SHORT_LIVED_ADDRESS = /^amq\.(rabbitmq\.reply-to|gen-)/;
const STAYS_ENCLOSED = new Set<string | undefined>(['delay', 'delayBucket', 'parking']);

/** Sends a copy to one queue, past the template: it has been post-processed already, and must not vanish. */
export function sendCopy({ publisher }: Broker, queue: string, { body, properties }: Message): Promise<void> {
  return publisher.send(
    { exchange: '', routingKey: queue, body, properties },
    { purpose: 'send', mandatory: true },
  );
}

/** A delayed message that leaves the delay queues for the queue `to` gets its own properties back. */
export function outOfDelay(message: AddressedMessage, to: string): AddressedMessage {
  const sent = disclose(message);
  return sent && !STAYS_ENCLOSED.has(parseHelperName(to)?.kind) ? sent : message;
}

/**
 * The copy that gets fresh attempts in the queue `to`. A request whose caller has gone becomes a plain
 * message: a listener would drop it for its deadline, or settle a new failure by telling nobody.
 */
export function replayedCopy(message: AddressedMessage, queue: string, to: string, run: string): Message {
  const copy = copyForReplay(message, queue);
  const { properties } = copy;
  const { headers = {}, replyTo = '' } = stamp(properties);
  if (headers[Header.deadline] !== undefined || SHORT_LIVED_ADDRESS.test(replyTo))
    properties.replyTo = undefined;
  Object.assign(headers, { [Header.deadline]: undefined, [Header.queue]: to, [Header.run]: run });
  return copy;
}

/**
 * The copy that replaces a message of the queue `from` in the queue `to`, which may be the same. A dead letter
 * keeps its history whole. Any other message keeps its address and the attempts that it has used.
 */
export function replacementCopy(message: AddressedMessage, from: string, to: string, run?: string): Message {
  const { headers = {} } = message.properties;
  // In its partition, the router's notes hold a message's address and history.
  if (from === to && headers[Header.partition] !== undefined)
    return copyForResend(message, { [Header.run]: run });
  const { exchange, routingKey, failedIn } = readHistory(message, from);
  const history: Record<string, unknown> = {
    [Header.originalExchange]: headers[Header.originalExchange] ?? exchange,
    [Header.originalRoutingKey]: headers[Header.originalRoutingKey] ?? routingKey,
    [Header.run]: run,
  };
  if (failedIn === undefined || headers[Header.queue] === from) history[Header.queue] = to;
  if (headers[Header.death] !== undefined && (failedIn !== undefined || from === to)) {
    const came = asTheyCame(message.properties).headers ?? {};
    for (const name of Object.keys(came).filter(isDeathRecord)) history[name] = came[name];
  }
  const copy = copyForResend(message, history);
  (copy.properties.headers ?? {})[Header.dropped] ??= headers[Header.dropped];
  return copy;
}
