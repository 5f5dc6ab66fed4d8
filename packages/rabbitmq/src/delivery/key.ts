import { invalidMessage, messageOf } from '../support/errors.js';
import type { MessageContext } from './context.js';
import type { Delivery } from './delivery.js';

/** Picks a key from a decoded payload, which has not been made a class instance or validated yet. */
export type KeyFunction = {
  // A method, so that a function that names its payload's type fits.
  key(payload: unknown, context: MessageContext): string | number | bigint | null | undefined;
}['key'];

/** Throws, with the reason, if the message has no usable key. */
export function readKey(
  delivery: Delivery,
  keyOf: KeyFunction,
  option: string,
  attempt = delivery.firstAttempt(),
): string {
  const payload = delivery.peek();
  let key: unknown;
  try {
    key = keyOf(payload, delivery.context(attempt));
  } catch (error) {
    throw invalidMessage(`The key function of "${option}" threw: ${messageOf(error)}`, error);
  }
  // A larger number has been rounded, and could equal another message's key.
  const usable = typeof key === 'string' ? key !== '' : typeof key === 'bigint' || Number.isSafeInteger(key);
  if (usable) return String(key);
  throw invalidMessage(
    `The message has no usable key: the key function of "${option}" must return a non-empty string or a safe integer.`,
  );
}
