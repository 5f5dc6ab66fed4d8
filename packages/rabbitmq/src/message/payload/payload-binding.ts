import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { ValidationError } from 'class-validator';
import { invalidMessage, isRabbitError, messageOf } from '../../support/errors.js';
import { andThen, type MaybePromise } from '../../support/maybe-promise.js';
import { loadedValidator } from './class-validator.js';
import type { PayloadClass } from '../converter.js';
import { instantiate, restoreInheritedKeys } from './instances.js';
import { isInstance } from '../objects.js';
import { surelyValid } from './quick-validation.js';
import { toBigInt } from './scalars.js';

/** What a payload must be. */
export interface PayloadTarget<T = unknown> {
  /** A class to convert to and validate, or `String` or `Buffer`. */
  type?: PayloadClass<T>;
  /** A Standard Schema, such as Zod's or Valibot's. The payload becomes its output. */
  schema?: StandardSchemaV1<unknown, T>;
}

const NOT_CONVERTED = new Set<unknown>([Object, Array, String, Number, Boolean, Buffer, Uint8Array]);
const MOST_ISSUES = 20;

/** Makes a decoded payload what its target asks for. With `list`, the target describes each item. */
export function bindPayload(value: unknown, target: PayloadTarget, list = false): MaybePromise<unknown> {
  const { type, schema } = target;
  if (schema) return andThen(schema['~standard'].validate(value), outputOf);
  if ((type as unknown) === BigInt && !list) return wholeNumber(value);
  if (type === undefined || NOT_CONVERTED.has(type)) {
    // The converter may have picked a class from a type id, for each item of a list too.
    if (Array.isArray(value) && isInstance(value[0]))
      return Promise.all(value.map(async (item) => bindPayload(item, {})));
    return isInstance(value) && !ArrayBuffer.isView(value) ? validate(value) : value;
  }
  if (!list) return toInstance(value, type);
  if (!Array.isArray(value)) throw invalidMessage(`The payload must be a list of ${type.name}.`);
  return Promise.all(value.map(async (item) => toInstance(item, type)));
}

function wholeNumber(value: unknown): bigint {
  const whole = typeof value === 'object' ? undefined : toBigInt(value);
  if (whole !== undefined) return whole;
  throw invalidMessage('The payload must be a whole number for a bigint.');
}

function toInstance(value: unknown, type: PayloadClass): MaybePromise<object> {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) {
    const found = value === null ? 'null' : Array.isArray(value) ? 'a list' : `a ${typeof value}`;
    throw invalidMessage(`The payload must be an object for ${type.name}, but is ${found}.`);
  }
  try {
    return validate((value instanceof type ? value : instantiate(value, type)) as object);
  } catch (error) {
    if (isRabbitError(error)) throw error;
    throw invalidMessage(`The payload cannot be made a ${type.name}: ${messageOf(error)}`, error);
  }
}

function validate(instance: object): MaybePromise<object> {
  const validator = loadedValidator();
  if (!validator || surelyValid(instance, validator)) return restoreInheritedKeys(instance);
  return validator.validate(instance, { forbidUnknownValues: false }).then((errors) => {
    if (errors.length === 0) return restoreInheritedKeys(instance);
    throw invalidMessage(
      `The payload is not a valid ${instance.constructor.name}: ${listed(brokenRules(errors, ''))}.`,
    );
  });
}

function* brokenRules(errors: ValidationError[], path: string): Iterable<string> {
  for (const { property, constraints = {}, children = [] } of errors) {
    for (const rule of Object.values(constraints)) yield path + rule;
    yield* brokenRules(children, `${path}${property}.`);
  }
}

/** A long list can break a rule in every item. */
function listed(issues: Iterable<string>): string {
  const shown: string[] = [];
  for (const issue of issues)
    if (shown.push(shown.length < MOST_ISSUES ? issue : 'and more') > MOST_ISSUES) break;
  return shown.join('; ');
}

function outputOf(result: StandardSchemaV1.Result<unknown>): unknown {
  if (!result.issues) return result.value;
  const issues = result.issues.slice(0, MOST_ISSUES + 1).map((issue) => {
    // Valibot quotes the value, which is part of the body and must stay out of logs.
    const { path = [], received } = issue as typeof issue & { received?: unknown };
    const message =
      typeof received === 'string'
        ? issue.message.replace(/(received) .*/is, '$1 another value')
        : issue.message;
    const where = path
      .map((segment) => String(typeof segment === 'object' ? segment.key : segment))
      .join('.');
    return where ? `${where}: ${message}` : message;
  });
  throw invalidMessage(`The payload does not fit its schema: ${listed(issues)}.`);
}
