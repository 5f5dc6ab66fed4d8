import type { StandardSchemaV1 } from '@standard-schema/spec';
import { loadedValidator, loadValidator } from '../message/payload/class-validator.js';
import {
  payloadOf,
  wantsBytes,
  type ConversionContext,
  type MessageConverter,
  type PayloadClass,
} from '../message/converter.js';
import { JsonMessageConverter } from '../message/json/json-converter.js';
import { writtenAs } from '../message/json/json-writer.js';
import type { Message } from '../message/message.js';
import { isInstance } from '../message/objects.js';
import { bindPayload, type PayloadTarget } from '../message/payload/payload-binding.js';
import { invalidMessage, messageOf } from '../support/errors.js';
import { andThen, ignore, isThenable, type MaybePromise } from '../support/maybe-promise.js';
import { withoutUnreadFields } from './unread-fields.js';

/** A payload as it may be sent, and its message. */
export interface Checked {
  payload: unknown;
  message: Message;
}

export interface PayloadCheck {
  /** The payload as it was at the call. */
  message: Message;
  /** Rejects if it does not fit. It is a promise only if the schema or the class's rules make it one. */
  checked: MaybePromise<Checked>;
}

const asyncSchemas = new WeakSet<StandardSchemaV1>();

/**
 * Converts a payload, and checks it as its receiver will read it: a `Date` has become a string by then. Fields that
 * the schema would strip are left out. Throws what it knows at once. `subject` names the payload in errors.
 */
export function checkPayload(
  given: unknown,
  target: PayloadTarget,
  converter: MessageConverter,
  context: ConversionContext,
  subject: () => string,
): PayloadCheck {
  const { type, schema } = target;
  const payload = type && !wantsBytes(type) ? underRulesOf(type, given) : given;
  const message = converter.toMessage(payload, context);
  const whole = { payload, message };
  if (schema && converter.constructor === JsonMessageConverter && surelyFits(payload, schema))
    return { message, checked: whole };

  const read = (): unknown => payloadOf(message, converter, type);
  const check = (): MaybePromise<Checked> => {
    const input = read();
    return andThen(bindPayload(input, target), (output) => {
      if (!schema || !dropsFields(input, output)) return whole;
      return andThen(withoutUnreadFields(read, schema, payload), (rest) =>
        rest ? { payload: rest.payload, message: converter.toMessage(rest.payload, context) } : whole,
      );
    });
  };
  const refuse = (cause: unknown): never => {
    const hint = schema && !isJson(payload, payload) ? JSON_HINT : '';
    throw invalidMessage(`${subject()} was not sent. ${messageOf(cause)}${hint}`, cause);
  };
  try {
    // A send may come before the boot has loaded class-validator.
    const checked = type && !wantsBytes(type) && !loadedValidator() ? loadValidator().then(check) : check();
    return { message, checked: isThenable(checked) ? (checked as Promise<Checked>).catch(refuse) : checked };
  } catch (error) {
    return refuse(error);
  }
}

/** The class's rules for writing, such as `@Exclude`, hold for a plain object and for an entity too. */
function underRulesOf(type: PayloadClass, given: unknown): unknown {
  if (isPlainObject(given)) return Object.setPrototypeOf({ ...given }, type.prototype as object);
  const isForeign = isInstance(given) && !(given instanceof type) && !ArrayBuffer.isView(given);
  return isForeign ? writtenAs(type, given) : given;
}

const JSON_HINT =
  ' It is checked as its receiver will read it, where a Date is a string, and a bigint is a number or a string.';

/** Saves reading the message back, for a payload that would come back the same. Where this says no, that decides. */
function surelyFits(payload: unknown, schema: StandardSchemaV1): boolean {
  if (typeof payload !== 'object' || asyncSchemas.has(schema)) return false;
  try {
    const result = schema['~standard'].validate(payload);
    if (!isThenable(result)) return !result.issues && isJson(payload, result.value);
    // The caller may change the payload before such a schema has read it.
    asyncSchemas.add(schema);
    result.then(ignore, ignore);
    return false;
  } catch {
    return false;
  }
}

type Fields = Record<string, unknown>;

const isPlainObject = (value: unknown): value is Fields =>
  typeof value === 'object' && value !== null && !Array.isArray(value) && !isInstance(value);

/** Whether JSON carries `input` unchanged, and `output` has every field of it. */
function isJson(input: unknown, output: unknown): boolean {
  if (typeof input === 'string' || typeof input === 'boolean' || input === null) return true;
  if (typeof input === 'number') return Math.abs(input) <= Number.MAX_SAFE_INTEGER;
  if (typeof input !== 'object' || typeof output !== 'object' || output === null) return false;
  if (Array.isArray(input)) {
    for (let index = 0; index < input.length; index++)
      if (!isJson(input[index], (output as unknown[])[index])) return false;
    return true;
  }
  if (!isPlainObject(input)) return false;
  for (const key in input) {
    const kept = (output as Fields)[key];
    if (kept === undefined || !Object.hasOwn(output, key) || !isJson(input[key], kept)) return false;
  }
  return true;
}

/** Whether `output` may lack a field of `input`: the schema has stripped it, or made something else of it. */
function dropsFields(input: unknown, output: unknown): boolean {
  if (input === output || !(Array.isArray(input) || isPlainObject(input))) return false;
  if (typeof output !== 'object' || output === null) return true;
  return Object.entries(input).some(
    ([key, value]) => !Object.hasOwn(output, key) || dropsFields(value, (output as Fields)[key]),
  );
}
