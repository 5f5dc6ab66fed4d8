import { copyForReplay, Header, type AddressedMessage, type Message, type SendOptions } from 'nestjs-warren';
import { asTheyCame } from '../../rabbitmq/src/internal.js';

/** A copy has been post-processed once already, and must not vanish whatever the template's default is. */
export const AS_IT_IS: SendOptions = Object.freeze({ mandatory: true, postProcess: false });

const SHORT_LIVED_ADDRESS = /^amq\.(rabbitmq\.reply-to|gen-)/;

/**
 * The copy that goes back to the queue that it failed in. A request whose caller has gone becomes a plain
 * message: a listener would drop it for its deadline, or settle a new failure by telling nobody.
 */
export function replayedCopy(message: AddressedMessage, queue: string): Message {
  const { body, properties } = copyForReplay(message, queue);
  const { [Header.deadline]: deadline, ...headers } = properties.headers ?? {};
  const abandoned = deadline !== undefined || SHORT_LIVED_ADDRESS.test(properties.replyTo ?? '');
  return {
    body,
    properties: { ...properties, headers, replyTo: abandoned ? undefined : properties.replyTo },
  };
}

const HISTORY =
  /^(x-death|x-(first|last)-death-.*|x-warren-(queue|parked-.*)|x-original-.*|x-exception-.*|retry-count)$/;

/** The copy that takes a message's place in its own queue: its history whole, its deliveries back at none. */
export function renewedCopy(message: AddressedMessage, queue: string): Message {
  const { body, properties } = copyForReplay(message, queue);
  const history = Object.entries(asTheyCame(message.properties).headers ?? {}).filter(([name]) =>
    HISTORY.test(name),
  );
  const headers = { ...properties.headers, [Header.queue]: undefined, ...Object.fromEntries(history) };
  return { body, properties: { ...properties, headers } };
}
