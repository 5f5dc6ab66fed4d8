import { isUtf8 } from 'node:buffer';
import { SHORT_STRING_BYTES } from '../support/text.js';
import type { MessageProperties } from './message.js';

/** How deep a header may nest. */
export const MAX_HEADER_DEPTH = 64;

/** Set by a driver on received properties, and not enumerable: a function that gives them as they came. */
const AS_THEY_CAME = Symbol.for('nestjs-warren.as-they-came');

const ESCAPE = 0xdc00;

/** Received properties in a form that is written back unchanged: each number has its wire type, and all its digits. */
export function asTheyCame(properties: MessageProperties): MessageProperties {
  return (properties as { [AS_THEY_CAME]?: () => MessageProperties })[AS_THEY_CAME]?.() ?? properties;
}

export function rememberAsTheyCame(properties: MessageProperties, value: () => MessageProperties): void {
  Object.defineProperty(properties, AS_THEY_CAME, { value });
}

/** `properties`, which were made from `received`, with each value that is unchanged as it came. */
export function withWireTypes(properties: MessageProperties, received: MessageProperties): MessageProperties {
  const came = asTheyCame(received);
  const headers = Object.entries(properties.headers ?? {}).map(([name, value]): [string, unknown] => [
    name,
    value === received.headers?.[name] ? came.headers?.[name] : value,
  ]);
  const { timestamp } = properties.timestamp === received.timestamp ? came : properties;
  return { ...properties, timestamp, headers: Object.fromEntries(headers) };
}

/**
 * An id or a header's string. Where the bytes are not UTF-8, each from 0x80 up becomes a lone surrogate, which no
 * text holds. So different bytes stay different strings, and `bytesOf` restores them.
 */
export function stringOf(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  return bytes
    .toString('latin1')
    .replace(/[\x80-\xff]/g, (it) => String.fromCharCode(ESCAPE + it.charCodeAt(0)));
}

export function bytesOf(text: string): Buffer {
  if (text.isWellFormed()) return Buffer.from(text);
  const parts = text.split(/([\udc80-\udcff]+)/u);
  // Latin-1 keeps the low byte of each surrogate.
  return Buffer.concat(parts.map((part, index) => Buffer.from(part, index % 2 ? 'latin1' : 'utf8')));
}

/** How many bytes a string takes; infinite if they would not read back as that string's bytes. */
export function wireLength(text: string): number {
  if (text.isWellFormed()) return Buffer.byteLength(text);
  return text.replace(/[\udc80-\udcff]/gu, '').isWellFormed() ? bytesOf(text).length : Infinity;
}

export function isShortString(value: unknown): value is string {
  if (typeof value !== 'string') return false;
  // A UTF-16 unit takes at most three bytes, so short strings need no counting.
  return (value.length <= 85 && value.isWellFormed()) || wireLength(value) <= SHORT_STRING_BYTES;
}

/** A message may be written long after the call, or again, and its sender may have reused its Buffer by then. */
export const copyOf = ({ buffer, byteOffset, byteLength }: ArrayBufferView): Buffer =>
  Buffer.from(new Uint8Array(buffer, byteOffset, byteLength));
