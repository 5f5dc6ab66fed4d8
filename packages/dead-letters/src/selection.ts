import { parseOptions } from 'nestjs-warren';
import { z } from 'zod';
import type { DeadLetter } from './dead-letter.js';

/** Which messages are meant. All that is given must hold. */
export interface DeadLetterFilter {
  /** A part of the error, in any case. `*` stands for any text. */
  error?: string;
  /** The queue that the message failed in. */
  failedIn?: string;
  /** The key that it was first sent with. */
  routingKey?: string;
  messageId?: string;
}

/** How far an operation has come. */
export interface Progress {
  read: number;
  /** The messages that were in the queue at the start. */
  total: number;
}

/** The options of every operation on a dead-letter queue. */
export interface ReadOptions extends DeadLetterFilter {
  /** Stops after this many of the messages that are meant. */
  limit?: number;
  /** Stops early and cleanly. The operation resolves with what it has done. */
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

/** The options of `replay` and `purge`. */
export interface ChangeOptions extends ReadOptions {
  /** Only counts what would be done. */
  dryRun?: boolean;
}

// A misspelt or empty filter must not come to mean every message.
const criterion = z.string().min(1, 'must not be empty').optional();
const schema = z.strictObject({
  error: criterion,
  failedIn: criterion,
  routingKey: z.string().optional(),
  messageId: criterion,
  limit: z
    .union([z.number(), z.string().regex(/^\d+$/).transform(Number)], 'expected a whole number')
    .pipe(z.int().min(0))
    .optional(),
  dryRun: z.union([z.boolean(), z.stringbool()], 'expected true or false').optional(),
  signal: z.custom<AbortSignal>((it) => 'aborted' in Object(it), 'expected an AbortSignal').optional(),
  onProgress: z
    .custom<ReadOptions['onProgress']>((it) => typeof it === 'function', 'expected a function')
    .optional(),
});

/** Numbers and flags may be text, as a query string has them. */
export function checkOptions(options: ChangeOptions): ChangeOptions {
  return parseOptions(schema, options, 'The dead-letter call');
}

export function hasFilter({ error, failedIn, routingKey, messageId }: DeadLetterFilter): boolean {
  return (error ?? failedIn ?? routingKey ?? messageId) !== undefined;
}

export function matches(filter: DeadLetterFilter, letter: DeadLetter): boolean {
  const equal = (wanted?: string, actual?: string): boolean => wanted === undefined || wanted === actual;
  return (
    equal(filter.failedIn, letter.failedIn) &&
    equal(filter.routingKey, letter.routingKey) &&
    equal(filter.messageId, letter.properties.messageId) &&
    (filter.error === undefined || (letter.error !== undefined && contains(letter.error, filter.error)))
  );
}

function contains(text: string, pattern: string): boolean {
  // Upper case, because a sigma's lower case depends on its neighbours.
  const whole = text.toUpperCase();
  let from = 0;
  return pattern
    .toUpperCase()
    .split('*')
    .every((part) => {
      const at = whole.indexOf(part, from);
      from = at + part.length;
      return at >= 0;
    });
}
