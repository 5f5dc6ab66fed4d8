import { isRabbitError, messageOf } from './errors.js';
import { printable, truncate } from './text.js';

const MOST_CAUSES = 5;
const TITLE_BYTES = 500;

/**
 * The class, message and stack of an error and of its causes, with line breaks only between those.
 * Nothing for a message that could not be read: the stack is ours, and the cause may quote the body.
 */
export function traceOf(thrown: unknown): string | undefined {
  if (isRabbitError(thrown, 'INVALID_MESSAGE')) return undefined;
  const parts: string[] = [];
  try {
    for (let error = thrown; typeof error === 'object' && error !== null; error = (error as Error).cause) {
      if (parts.push(describe(error as Error)) > MOST_CAUSES) break;
    }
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
