import { isDate, isNativeError } from 'node:util/types';

/** By depth of the prototype chain, so that an object from another realm is plain too. */
export function isInstance(value: unknown): value is object {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype !== Object.prototype && prototype !== null && Object.getPrototypeOf(prototype) !== null;
}

/** Not `instance.constructor`, which may be data. */
export const classOf = (instance: object): abstract new (...args: never[]) => unknown =>
  (Object.getPrototypeOf(instance) as object).constructor as new () => unknown;

/** An assignment to `__proto__` would change the prototype. */
export function define(target: object, key: string, value: unknown): void {
  Object.defineProperty(target, key, { value, enumerable: true, writable: true, configurable: true });
}

/** Dates, and the libraries that wrap them, write an invalid one as null. */
export const isInvalidDate = (value: object, written: unknown): boolean =>
  written === null && (isDate(value) || Number.isNaN(value.valueOf()));

/** What an instance without `toJSON` is, if its own fields do not hold its value. */
export function describeOpaque(instance: object): string | undefined {
  if (typeof (instance as Partial<Promise<unknown>>).then === 'function') return 'a promise; await it first';
  const hidden =
    isNativeError(instance) ||
    ArrayBuffer.isView(instance) ||
    (Object.keys(instance).length === 0 && hasMembers(instance));
  return hidden
    ? `an instance of ${classOf(instance).name}, whose value is not in its fields; give it a toJSON(), or send plain data`
    : undefined;
}

/** Whether its class has methods or getters, which may work on private fields. */
function hasMembers(instance: object): boolean {
  for (let owner = instance; isInstance(owner); owner = Object.getPrototypeOf(owner) as object) {
    if (Reflect.ownKeys(Object.getPrototypeOf(owner) as object).some((key) => key !== 'constructor'))
      return true;
  }
  return false;
}
