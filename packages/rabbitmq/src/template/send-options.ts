import type { MessageConverter } from '../message/converter.js';
import { assertInteger, STRING_PROPERTIES } from '../message/encodable.js';
import type { MessageProperties } from '../message/message.js';
import type { PayloadTarget } from '../message/payload/payload-binding.js';
import { isShortString } from '../message/wire.js';
import { invalidMessage } from '../support/errors.js';
import { LONGEST_TIMER } from '../support/time.js';

/** The AMQP properties of a send, and how it is made. */
export interface SendOptions extends MessageProperties {
  /** Handed to the confirm callback. */
  correlationData?: unknown;
  /** Whether the send rejects if it reaches no queue. The template's by default. */
  mandatory?: boolean;
  /** A deadline from the call on, in place of the template's timeout. */
  timeout?: number;
  /** Gives the send up, with the code `ABORTED`. */
  signal?: AbortSignal;
  /** Holds the message back for this long: in the broker for up to 30 days, or with `transaction` in the outbox. */
  delay?: number;
  /** An open database transaction. The message is written to the outbox in it, and published after its commit. */
  transaction?: unknown;
  /** With `transaction`: messages that have the same key are published in commit order. */
  orderingKey?: string | number | bigint;
  /** In place of the template's converter. */
  converter?: MessageConverter;
  /** `false` skips the template's post-processors, for a message that has passed them before. */
  postProcess?: boolean;
}

/** The options of `convertAndSendAll`. A given `messageId` gets a hash of each message's body added. */
export interface SendAllOptions extends SendOptions {
  /** How many payloads go into one AMQP message, in Spring's batch format. At most 10,000. */
  pack?: number;
}

/** The options of `convertSendAndReceive`. `timeout` covers the send and the reply. */
export interface RequestOptions<Reply = unknown> extends Omit<
  SendOptions,
  'delay' | 'replyTo' | 'transaction' | 'orderingKey'
> {
  /** What the reply must be. */
  reply?: PayloadTarget<Reply>;
}

/** The options of `publish`. */
export interface PublishOptions extends SendOptions {
  /** For a contract whose key is a pattern, or that has none. */
  routingKey?: string;
}

/** The options of `request`. */
export type ContractRequestOptions = Omit<RequestOptions, 'reply'> & Pick<PublishOptions, 'routingKey'>;

const COMMON = [
  ...STRING_PROPERTIES,
  ...['headers', 'deliveryMode', 'priority', 'expiration', 'timestamp'],
  ...['correlationData', 'mandatory', 'timeout', 'signal', 'converter', 'postProcess'],
];
const KNOWN = {
  send: new Set([...COMMON, 'delay', 'transaction', 'orderingKey']),
  sendAll: new Set([...COMMON, 'delay', 'transaction', 'orderingKey', 'pack']),
  request: new Set([...COMMON.filter((name) => name !== 'replyTo'), 'reply']),
};

/** By hand, because a schema would cost more than the rest of the send. */
export function checkSendOptions(options: SendOptions, method: keyof typeof KNOWN): void {
  const known = KNOWN[method];
  for (const name in options) {
    if (known.has(name) || options[name as keyof SendOptions] === undefined) continue;
    throw invalidMessage(`This send has no option "${name}". It has ${[...known].join(', ')}.`);
  }
  if (options.timeout !== undefined) assertInteger('timeout', options.timeout, LONGEST_TIMER);
  if ('transaction' in options && method !== 'request') checkOutboxOptions(options);
  else if (options.orderingKey !== undefined) {
    throw invalidMessage(
      '"orderingKey" needs "transaction". Other sends to an exchange keep their call order.',
    );
  }
}

function checkOutboxOptions({ transaction, orderingKey, timeout, correlationData }: SendOptions): void {
  // Sent at once, the message would survive a rollback.
  if (!transaction) {
    throw invalidMessage(
      `"transaction" is ${String(transaction)}. Pass an open transaction, or leave the option out to send at once. A listener has context.transaction only if it is idempotent.`,
    );
  }
  if (timeout !== undefined || correlationData !== undefined) {
    throw invalidMessage(
      'A send with "transaction" takes no "timeout" and no "correlationData": it does not wait for the broker.',
    );
  }
  const key =
    typeof orderingKey === 'bigint' || Number.isFinite(orderingKey) ? String(orderingKey) : orderingKey;
  if (key !== undefined && !(key && isShortString(key))) {
    throw invalidMessage('"orderingKey" must be a number, or a string of 1 to 255 bytes.');
  }
}
