import { compareNumber, isInteger, parse } from 'lossless-json';
import { invalidMessage, messageOf } from '../../support/errors.js';

/** What becomes of an integer that a number cannot hold. */
export type LargeIntegers = 'string' | 'bigint';

const MAX_DEPTH = 1000;
/** Making a bigint takes more than linear time. */
const MOST_BIGINT_DIGITS = 1000;
/**
 * A number holds any 15 digits, with any exponent of two digits. Spelt out, the pattern lets V8 skip ahead, which a
 * count does not.
 */
const MANY_DIGITS = new RegExp(`${'[\\d.]'.repeat(16)}|\\d[eE][\\d+-]\\d\\d`);
/** Also matches inside a string, which only costs time. */
const LONG_NUMBER = /(?:^|[:,[])\s*(-?\d(?:[\d.]{15,}(?:[eE][+-]?\d+)?|[\d.]*[eE][+-]?\d{3,}))/g;
/** A string, and the colon that makes it a key. Lazy, so that many escapes need no stack. */
const STRING = /".*?(?<!\\)(?:\\\\)*"(\s*:)?/gs;

/** Parses JSON, and rounds nothing: a number that would be rounded arrives as the text that was sent. */
export function parseJson(text: string, largeIntegers: LargeIntegers = 'string'): unknown {
  const value = parseRounding(text);
  // Each level takes two brackets.
  if (text.length > 2 * MAX_DEPTH) assertDepth(value, 0);
  if (!holdsLongNumber(text)) return value;
  // lossless-json builds a string by the character, in over 30 times its size. So it gets only keys and numbers.
  const numbers = text.replace(STRING, (string, colon) => (colon ? string : '0'));
  const exact = parse(numbers, null, {
    parseNumber: (digits) => {
      if (fitsNumber(digits)) return Number(digits);
      return largeIntegers === 'bigint' && isInteger(digits) && digits.length <= MOST_BIGINT_DIGITS
        ? BigInt(digits)
        : digits;
    },
    onDuplicateKey: ({ newValue }) => newValue,
  });
  return withNumbersOf(exact, value);
}

function withNumbersOf(exact: unknown, value: unknown): unknown {
  if (typeof value === 'number') return exact;
  if (typeof value !== 'object' || value === null) return value;
  const fields = value as Record<string | number, unknown>;
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    fields[key] = withNumbersOf((exact as typeof fields)[key], fields[key]);
  }
  return value;
}

/** Whether a number keeps every digit of this JSON number. */
export function fitsNumber(digits: string): boolean {
  const number = Number(digits);
  if (isInteger(digits)) return Number.isSafeInteger(number);
  if (!Number.isFinite(number)) return false;
  if (compareNumber(digits, String(number)) === 0) return true;
  // C and PHP print the double 0.1 as 0.10000000000000001.
  return compareNumber(digits, number.toPrecision(17)) === 0;
}

function parseRounding(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    // The parser's own text quotes the body, which must stay out of logs.
    const where = /at position \d+/.exec(messageOf(error))?.[0];
    throw invalidMessage(
      `The body is not valid JSON${where ? ` ${where}` : ''}. To take any body, type the parameter as string or Buffer.`,
    );
  }
}

function holdsLongNumber(text: string): boolean {
  if (!MANY_DIGITS.test(text)) return false;
  for (const [, digits = ''] of text.matchAll(LONG_NUMBER)) {
    if (!Number.isNaN(Number(digits)) && !fitsNumber(digits)) return true;
  }
  return false;
}

/** Refuses a depth at which whatever reads the value next would run out of stack. */
function assertDepth(value: unknown, depth: number): void {
  if (typeof value !== 'object' || value === null) return;
  if (depth === MAX_DEPTH) throw invalidMessage(`The body is nested more than ${MAX_DEPTH} levels deep.`);
  if (Array.isArray(value)) for (const item of value) assertDepth(item, depth + 1);
  else for (const key in value) assertDepth(value[key as keyof object], depth + 1);
}
