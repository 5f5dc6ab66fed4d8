import type { Type } from '@nestjs/common';
import { readingRules } from '../message/payload/class-rules.js';
import { hasRules } from '../message/payload/class-validator.js';

/** The built-in types that say how to read a payload. */
const BUILT_IN = new Set<unknown>([String, Number, Boolean, BigInt, Array, Buffer, Uint8Array]);

/**
 * What a parameter's reflected type says of its payload: a class of the app, one of `BUILT_IN`, or nothing.
 * SWC reflects a type as whatever value has its name, be that the global `Event` or a schema beside a type alias.
 */
export function payloadTypeOf(reflected: unknown): Type | undefined {
  const type = reflected as Type;
  return BUILT_IN.has(type) || (isClass(type) && !isGlobal(type)) ? type : undefined;
}

function isClass(type: Type): boolean {
  if (typeof type !== 'function' || !type.prototype) return false;
  // Only a class has a fixed prototype. One that was compiled to a function shows by its methods or decorators.
  const { writable } = Object.getOwnPropertyDescriptor(type, 'prototype') ?? {};
  const hasMethods = Object.getOwnPropertyNames(type.prototype).length > 1;
  return !writable || hasMethods || hasRules(type) || readingRules(type).fields.size > 0;
}

function isGlobal(type: Type): boolean {
  // Reading a global can load it, so only likely ones are read. Node's own name for Response may be _Response.
  return Object.getOwnPropertyNames(globalThis).some(
    (name) => String(type.name).endsWith(name) && Reflect.get(globalThis, name) === type,
  );
}
