// A field that a schema strips must not be sent, or an entity's password hash would reach every queue. The output
// does not tell which fields those are, since a transform may have renamed them. But a schema never reads them.
import { isMap, isSet } from 'node:util/types';
import type { StandardSchemaV1 } from '@standard-schema/spec';
import { isInstance } from '../message/objects.js';
import { bindPayload } from '../message/payload/payload-binding.js';
import { andThen, type MaybePromise } from '../support/maybe-promise.js';

type Fields = Record<string, unknown>;

/** The fields of an object that were asked for, even in vain, and what was read of each. */
type Reads = Map<string, Reads>;

const isData = (value: unknown): value is Fields =>
  typeof value === 'object' && value !== null && !isInstance(value);

const isEmpty = (value: unknown): boolean => isData(value) && Object.keys(value).length === 0;

const fieldOf = (value: unknown, key: string | number): unknown => (value as Fields | undefined)?.[key];

/** The payload without the fields that the schema does not read, if it has any. `decode` gives a fresh copy of `given`. */
export function withoutUnreadFields(
  decode: () => unknown,
  schema: StandardSchemaV1,
  given: unknown,
): MaybePromise<{ payload: unknown } | undefined> {
  const reads: Reads = new Map();
  return andThen(bindPayload(watched(decode(), reads), { schema }), (output) => {
    readAll(output, new Set());
    let dropped = false;
    const prune = (value: unknown, read: Reads | undefined, made: unknown, original: unknown): unknown => {
      // A large integer is decoded as its digits, and must not be written as a string.
      if (typeof original === 'bigint' && String(original) === value) return original;
      // An object that was taken without a look may be held where readAll cannot see it.
      if (!isData(value) || !read || (read.size === 0 && !isEmpty(made))) return value;
      const at = (key: string | number): unknown =>
        prune(value[key], read.get(String(key)), fieldOf(made, key), fieldOf(original, key));
      if (Array.isArray(value)) return value.map((_, index) => at(index));
      const keys = Object.keys(value);
      const kept = keys.filter((key) => read.has(key));
      dropped ||= kept.length < keys.length;
      return Object.fromEntries(kept.map((key) => [key, at(key)]));
    };
    const payload = prune(decode(), reads, output, given);
    return dropped ? { payload } : undefined;
  });
}

function watched(value: unknown, reads: Reads): unknown {
  if (!isData(value)) return value;
  const note = (key: string | symbol): Reads | undefined => {
    // Asking for a method, or for `then` as `await` does, is no look at the fields.
    if (typeof key === 'symbol' || (!Object.hasOwn(value, key) && (key in value || key === 'then')))
      return undefined;
    return reads.get(key) ?? reads.set(key, new Map()).get(key);
  };
  return new Proxy(value, {
    has(target, key) {
      note(key);
      return key in target;
    },
    get(target, key) {
      const field: unknown = Reflect.get(target, key);
      const read = note(key);
      if (!read) return field;
      // A proxy must give a frozen object's own fields.
      return Object.isFrozen(target) ? readWhole(field, read) : watched(field, read);
    },
  });
}

function readWhole(value: unknown, reads: Reads): unknown {
  if (!isData(value)) return value;
  for (const [key, field] of Object.entries(value))
    readWhole(field, reads.set(key, new Map()).get(key) as Reads);
  return value;
}

/** What a schema passes on unread, as `z.unknown()` does, is for the handler to read. */
function readAll(value: unknown, seen: Set<unknown>): void {
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value) || seen.has(value)) return;
  seen.add(value);
  for (const it of isMap(value) || isSet(value) ? value : Object.values(value)) readAll(it, seen);
}
