import { isRabbitError, type RabbitError } from '../support/errors.js';
import { printable } from '../support/text.js';
import { errorText } from '../support/trace.js';

/** Whether the broker refused a relayed message. Any other failure is an outage, and counts as no attempt. */
export const isRefusal = (error: RabbitError): boolean =>
  isRabbitError(error, 'UNROUTABLE', 'NACKED', 'EXCHANGE_NOT_FOUND', 'ACCESS_REFUSED', 'INVALID_MESSAGE');

/** The `error` of a `RefusedMessage`. */
export const describeRefusal = (error: RabbitError): string =>
  printable(`${error.code}: ${errorText(error)}`);

/** How long a relay waits before it tries a message again: doubling from a second up to a minute. */
export const relayBackoff = (earlierRefusals: number): number =>
  Math.min(60_000, 1000 * 2 ** earlierRefusals);
