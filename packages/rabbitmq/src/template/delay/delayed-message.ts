import { Header } from '../../message/headers.js';
import type { Address, AddressedMessage, Message, MessageProperties } from '../../message/message.js';
import { asTheyCame, rememberAsTheyCame } from '../../message/wire.js';
import type { HelperQueue } from '../../admin/helper-queue.js';
import { invalidMessage } from '../../support/errors.js';

// The envelope is stored on users' brokers: never change its fields.

/** Holds all that would act too early if it stayed on the message: an expiration, CC keys, a reply address. */
export interface Envelope extends Address {
  due: number;
  mandatory: boolean;
  properties: MessageProperties;
  /** In the shared queues, the user that sent it. */
  sender?: string;
}

export function enclose(body: Buffer, envelope: Envelope, { queue }: HelperQueue): AddressedMessage {
  const properties = {
    messageId: envelope.properties.messageId,
    deliveryMode: 2,
    headers: { [Header.delay]: envelope },
  };
  return { exchange: '', routingKey: queue.name, body, properties };
}

const isEnvelope = (it?: Partial<Envelope>): it is Envelope => typeof it?.due === 'number' && !!it.properties;

/** The message that was sent, if this is a delayed one. */
export function disclose(message: Message): AddressedMessage | undefined {
  const envelope = message.properties.headers?.[Header.delay] as Partial<Envelope> | undefined;
  if (!isEnvelope(envelope)) return undefined;
  const properties = { ...envelope.properties };
  rememberAsTheyCame(properties, () => envelopeOf(message).properties);
  return { exchange: envelope.exchange, routingKey: envelope.routingKey, body: message.body, properties };
}

export function envelopeOf({ properties }: Message): Envelope {
  const [envelope, came] = [properties, asTheyCame(properties)].map(
    ({ headers }) => headers?.[Header.delay] as Partial<Envelope> | undefined,
  );
  if (isEnvelope(envelope)) {
    return {
      ...envelope,
      properties: { ...envelope.properties, headers: came?.properties?.headers },
    };
  }
  throw invalidMessage(`The message has no ${Header.delay} header, so it is not a delayed one.`);
}
