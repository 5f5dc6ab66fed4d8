import type { StandardSchemaV1 } from '@standard-schema/spec';
import { plainToInstance, type ClassConstructor } from 'class-transformer';
import type * as ClassValidator from 'class-validator';
import { invalidMessage, messageOf } from '../support/errors.js';
import type { MaybePromise } from '../support/maybe-promise.js';
import type { PayloadClass } from './converter.js';
import { isInstance } from './json.js';

/** What a payload must be. */
export interface PayloadTarget<T = unknown> {
  /** A class to convert to and validate, or `String` or `Buffer`. */
  type?: PayloadClass<T>;
  /** A Standard Schema, such as Zod's or Valibot's. The payload becomes its output. */
  schema?: StandardSchemaV1<unknown, T>;
}

const BUILT_IN = new Set<unknown>([Object, Array, String, Number, Boolean, Buffer, Uint8Array]);

let validator: Promise<typeof ClassValidator | undefined> | undefined;

/** Makes a decoded payload what its target asks for. With `list`, the target describes each item. */
export function bindPayload(value: unknown, target: PayloadTarget, list = false): MaybePromise<unknown> {
  const { type, schema } = target;
  if (schema) return applySchema(value, schema);
  if (type === undefined || BUILT_IN.has(type)) {
    // The converter may have picked a class from a type id.
    return isInstance(value) && !ArrayBuffer.isView(value) ? validate(value) : value;
  }
  if (!list) return toInstance(value, type);
  if (!Array.isArray(value)) throw invalidMessage(`The payload must be a list of ${type.name}.`);
  return Promise.all(value.map(async (item) => toInstance(item, type)));
}

function toInstance(value: unknown, type: PayloadClass): Promise<object> {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) {
    const found = value === null ? 'null' : Array.isArray(value) ? 'a list' : `a ${typeof value}`;
    throw invalidMessage(`The payload must be an object for ${type.name}, but is ${found}.`);
  }
  try {
    return validate(value instanceof type ? value : plainToInstance(type as ClassConstructor<object>, value));
  } catch (error) {
    throw invalidMessage(`The payload cannot be made a ${type.name}: ${messageOf(error)}`, error);
  }
}

async function validate(instance: object): Promise<object> {
  // An optional peer: where it is not installed, no class can have its rules.
  validator ??= import('class-validator').catch(() => undefined);
  const errors = await (await validator)?.validate(instance, { forbidUnknownValues: false });
  if (!errors?.length) return instance;
  throw invalidMessage(
    `The payload is not a valid ${instance.constructor.name}: ${brokenRules(errors, '').join('; ')}.`,
  );
}

function brokenRules(errors: ClassValidator.ValidationError[], path: string): string[] {
  return errors.flatMap(({ property, constraints = {}, children = [] }) => [
    ...Object.values(constraints).map((rule) => path + rule),
    ...brokenRules(children, `${path}${property}.`),
  ]);
}

async function applySchema(value: unknown, schema: StandardSchemaV1): Promise<unknown> {
  const result = await schema['~standard'].validate(value);
  if (!result.issues) return result.value;
  const issues = result.issues.map((issue) => {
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
  throw invalidMessage(`The payload does not fit its schema: ${issues.join('; ')}.`);
}
