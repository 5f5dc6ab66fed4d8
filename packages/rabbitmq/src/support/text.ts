/** The most bytes in a name, a routing key, a header's key or a string property. */
export const SHORT_STRING_BYTES = 255;

/** Cuts `text` to at most `bytes` of well-formed UTF-8. */
export function truncate(text: string, bytes: number): string {
  // A UTF-16 unit takes at most three bytes.
  if (3 * text.length <= bytes) return text.toWellFormed();
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(bytes)).read).toWellFormed();
}

/** Escapes line breaks, terminal codes and direction marks, so that text from a message stays text. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** Digits count as a number, since that is what an environment variable holds. */
export function fromDigits(value: unknown): unknown {
  return typeof value === 'string' && /^\s*-?\d+\s*$/.test(value) ? Number(value) : value;
}
