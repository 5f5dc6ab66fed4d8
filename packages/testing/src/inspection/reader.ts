import { isPack, unpack, type AddressedMessage, type Message, type MessageHeaders } from 'nestjs-warren';
import { payloadOf } from '../../../rabbitmq/src/internal.js';
import { overTheWire } from '../broker/wire.js';
import type { KitSettings } from '../options.js';

/** A message as a test sees it. */
export interface TestMessage<Payload = unknown> extends AddressedMessage {
  /** What the kit's converter makes of the body; `undefined` if it cannot read it. */
  payload: Payload;
  headers: MessageHeaders;
}

/** Gives a copy of a message with its payload, or one for each member of a pack. */
export type Reader = (message: AddressedMessage) => TestMessage[];

export function reader({ converter, afterReceivePostProcessors }: KitSettings): Reader {
  const open = (message: Message): Message[] => {
    const opened = afterReceivePostProcessors.reduce((it, next) => next.postProcessMessage(it), message);
    return isPack(opened) ? unpack(opened) : [opened];
  };
  return (stored) => {
    const message = overTheWire(stored);
    return (ifReadable(() => open(message)) ?? [message]).map(({ body, properties }) => ({
      exchange: message.exchange,
      routingKey: message.routingKey,
      payload: ifReadable(() => payloadOf({ body, properties }, converter)),
      headers: properties.headers ?? {},
      properties,
      body,
    }));
  };
}

/** An unreadable message is just what a test of parking looks at. */
function ifReadable<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
