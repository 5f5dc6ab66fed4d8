import { instanceToPlain } from 'class-transformer';
import { invalidMessage, isRabbitError, messageOf } from '../support/errors.js';

const MAX_DEPTH = 200;

export function stringifyJson(payload: unknown): string {
  try {
    // The replacer triples the cost, so plain data goes without it.
    const json = hasInstances(payload, 0) ? JSON.stringify(payload, toPlain) : JSON.stringify(payload);
    if (json === undefined) throw new Error(`it is ${typeof payload}`);
    return json;
  } catch (error) {
    if (isRabbitError(error)) throw error;
    throw invalidMessage(`The payload cannot be written as JSON: ${messageOf(error)}.`, error);
  }
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    // The parser's own text quotes the body, which must stay out of logs.
    const where = /at position \d+/.exec(messageOf(error))?.[0];
    throw invalidMessage(
      `The body is not valid JSON${where ? ` ${where}` : ''}. Send text as text/plain, or type the parameter as string or Buffer.`,
    );
  }
}

/** By depth of the prototype chain, so that an object from another realm is plain too. */
export function isInstance(value: unknown): value is object {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype !== Object.prototype && prototype !== null && Object.getPrototypeOf(prototype) !== null;
}

const writesItself = (value: unknown): boolean =>
  typeof (value as { toJSON?: unknown } | null | undefined)?.toJSON === 'function';

/** Also refuses what `JSON.stringify` would silently turn into null or an empty object. */
function hasInstances(value: unknown, depth: number): boolean {
  if (typeof value === 'number' && !Number.isFinite(value)) throw new Error(`it holds ${value}`);
  if (typeof value !== 'object' || value === null) return false;
  if (depth > MAX_DEPTH) throw new Error(`it is circular, or nested more than ${MAX_DEPTH} levels deep`);
  let found = isInstance(value);
  if (found && writesItself(value)) {
    if (Number.isNaN(value.valueOf())) throw new Error('it holds an invalid date');
    return false;
  }
  if (found && 'then' in value) throw new Error('it holds a promise; await it first');
  if (Array.isArray(value)) {
    for (const item of value) found = hasInstances(item, depth + 1) || found;
  } else {
    for (const key in value) {
      const item = (value as Record<string, unknown>)[key];
      // An instance may @Exclude a link back to its owner, so class-transformer walks those.
      if (typeof item !== 'string' && !(found && isInstance(item)))
        found = hasInstances(item, depth + 1) || found;
    }
  }
  return found;
}

function toPlain(_key: string, value: unknown): unknown {
  if (typeof value === 'number') hasInstances(value, 0);
  return isInstance(value) ? keepOwnJson(value, instanceToPlain(value)) : value;
}

/** class-transformer takes apart values such as decimals and URLs, which know how to write themselves. */
function keepOwnJson(source: unknown, plain: unknown): unknown {
  if (typeof source !== 'object' || source === null || typeof plain !== 'object' || plain === null)
    return plain;
  if (writesItself(source)) return source;
  const copy = plain as Record<string, unknown>;
  for (const key of Object.keys(copy)) copy[key] = keepOwnJson((source as typeof copy)[key], copy[key]);
  return copy;
}
