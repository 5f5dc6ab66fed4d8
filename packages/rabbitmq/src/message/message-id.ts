import { randomUUID } from 'node:crypto';

const FIRST_BYTES = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, '0'));

let rest = '';
let used = 0;

/**
 * A UUID. Each random one yields 256 that differ in their first byte, because `randomUUID` builds its
 * string from twenty pieces, and joining those took a twentieth of a send.
 */
export function newMessageId(): string {
  if (used === 0) rest = randomUUID().slice(2);
  const id = (FIRST_BYTES[used] as string) + rest;
  used = (used + 1) % FIRST_BYTES.length;
  return id;
}
