import { plainToInstance, type ClassConstructor } from 'class-transformer';
import { fitsNumber } from '../json/json-reader.js';

const SCALARS = new Set<unknown>([String, Number, Boolean, BigInt, Date, Buffer]);
const DECIMAL = /^\s*\+?(-?\d+(?:\.\d*)?(?:e[+-]?\d+)?)\s*$/i;

export const isScalarType = (type: unknown): boolean => SCALARS.has(type);

/** Converts as class-transformer does, but never rounds, and leaves alone an object that is no single value. */
export function toScalar(value: unknown, type: unknown): unknown {
  if (value === null || value === undefined) return value;
  if (typeof value === 'object' && !isSingleValue(value, type)) return value;
  if (type === BigInt) {
    const whole = toBigInt(value);
    if (whole === undefined) throw new Error('@Type(() => BigInt) needs a whole number');
    return whole;
  }
  if (type === Number && typeof value !== 'number') {
    const digits = DECIMAL.exec(String(value as string))?.[1];
    if (digits && !fitsNumber(digits))
      throw new Error('@Type(() => Number) would round a value. Use String or BigInt');
  }
  return plainToInstance(type as ClassConstructor<unknown>, value);
}

/** `BigInt` itself takes '' for 0, and quotes in its error what it cannot read. */
export function toBigInt(value: unknown): bigint | undefined {
  const digits = String(value);
  return /^[+-]?\d{1,1000}$/.test(digits) ? BigInt(digits) : undefined;
}

/** As a date or a decimal is. Any other object would become "[object Object]", NaN, or a Buffer of its `length`. */
function isSingleValue(value: object, type: unknown): boolean {
  if (type === Buffer) return ArrayBuffer.isView(value) || !('length' in value);
  const it = value as { toString?: () => string; valueOf?: () => unknown };
  if (typeof it.toString !== 'function' || typeof it.valueOf !== 'function') return false;
  return typeof it.valueOf() !== 'object' || it.toString() !== '[object Object]';
}
