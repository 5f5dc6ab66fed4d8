import { findHeader } from '../message/headers.js';
import { withHeaders, type MessagePostProcessor } from '../message/message.js';
import type { AdviceFunction } from '../retry/advice.js';
import { printable, SHORT_STRING_BYTES, truncate } from '../support/text.js';

/** Where the app keeps the id of the current request, such as nestjs-cls or an `AsyncLocalStorage`. */
export interface RequestIdOptions {
  /** The current id, if there is one. Each send carries it. */
  get: () => string | number | undefined;
  /** Calls `work`, which is one attempt at a message, with that message's id as the current one. */
  run: (id: string | undefined, work: () => Promise<void>) => Promise<void>;
  /** `x-request-id` by default. */
  header?: string;
}

/** Adds the current id to a message that has none of its own. */
export function sendRequestId({ get, header }: Required<RequestIdOptions>): MessagePostProcessor {
  return {
    postProcessMessage(message) {
      const id = asId(get());
      if (!id || findHeader(message.properties.headers ?? {}, header) !== undefined) return message;
      return withHeaders(message, { [header]: id });
    },
  };
}

/** A message without an id is run too, so that it cannot inherit the id of whatever started its attempt. */
export function restoreRequestId({ run, header }: Required<RequestIdOptions>): AdviceFunction {
  return ({ headers }, proceed) => run(asId(findHeader(headers, header)), proceed);
}

/** An id comes from an HTTP caller or another client, and goes into headers and the app's log lines. */
function asId(value: unknown): string | undefined {
  if (!Buffer.isBuffer(value) && !['string', 'number', 'bigint'].includes(typeof value)) return undefined;
  return truncate(printable(String(value)), SHORT_STRING_BYTES) || undefined;
}
