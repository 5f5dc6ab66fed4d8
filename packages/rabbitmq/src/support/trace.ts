import { isRabbitError, messageOf } from './errors.js';
import { printable, truncate } from './text.js';

const MOST_CAUSES = 5;
const TITLE_BYTES = 500;
/** Leaves room for the cause in a log line. */
const WRAPPER_BYTES = 200;

const isUnreadable = (error: unknown): boolean => isRabbitError(error, 'INVALID_MESSAGE');

const oneLine = (error: unknown): string => errorText(error).replace(/\s+/g, ' ').trim();

/** An error and its causes, up to the first that is `last`. */
function withCauses(thrown: unknown, last: (error: unknown) => boolean): unknown[] {
  const errors = [thrown];
  try {
    while (errors.length <= MOST_CAUSES && !last(errors.at(-1))) {
      const { cause } = errors.at(-1) as Error;
      // Anything else is data, which may be a message's body.
      if (typeof (cause as Error | undefined)?.message !== 'string') break;
      errors.push(cause);
    }
  } catch {
    // What was thrown is null, or has a getter that throws.
  }
  return errors;
}

/**
 * Why something failed, on one line: the error's message, and then its root cause, if that says more.
 * Drizzle's "Failed query" and fetch's "fetch failed" give the reason only in their cause.
 */
export function reasonOf(thrown: unknown): string {
  const message = oneLine(thrown);
  // Our own errors already say what their cause does.
  const root = withCauses(thrown, isRabbitError).at(-1);
  const cause = root === thrown ? message : oneLine(root);
  return message.includes(cause) ? message : `${truncate(message, WRAPPER_BYTES)} (caused by: ${cause})`;
}

/**
 * The class, message and stack of an error and of its causes, with line breaks only between those.
 * Nothing for a message that could not be read: the stack is ours, and the cause may quote the body.
 */
export function traceOf(thrown: unknown): string | undefined {
  if (typeof thrown !== 'object' || thrown === null) return undefined;
  const parts: string[] = [];
  try {
    if (isUnreadable(thrown)) return undefined;
    for (const error of withCauses(thrown, isUnreadable)) parts.push(describe(error as Error));
  } catch {
    // What was thrown has a getter that throws.
  }
  return parts.join('\nCaused by: ') || undefined;
}

function describe(error: Error): string {
  const message = messageOf(error);
  const stack = String(error.stack ?? '');
  // The stack begins with the message, which may hold lines that look like frames.
  const start = stack.includes(message) ? stack.indexOf(message) + message.length : 0;
  const frames = stack
    .slice(start)
    .split('\n')
    .filter((line) => /^\s+at /.test(line));
  return [truncate(`${error.constructor?.name}: ${message}`, TITLE_BYTES), ...frames]
    .map(printable)
    .join('\n');
}

/** An error's message, cut to fit a header. */
export const errorText = (error: unknown): string => truncate(messageOf(error), 2048);
