import { isBoxedPrimitive, isMap, isSet } from 'node:util/types';
import { invalidMessage, isRabbitError, messageOf } from '../../support/errors.js';
import { declaredType, ruleFor, writingRules, type FieldRule } from '../payload/class-rules.js';
import type { PayloadClass } from '../converter.js';
import { classOf, define, describeOpaque, isInstance, isInvalidDate } from '../objects.js';
import { isScalarType, toScalar } from '../payload/scalars.js';

type Fields = Record<string, unknown>;

const MAX_DEPTH = 200;
const SHOWN_STEPS = 12;

/** Writes a payload as JSON without changing it, or refuses it with the path of the value that JSON would damage. */
export function stringifyJson(payload: unknown): string {
  const writer = new JsonWriter();
  try {
    const data = writer.value(payload);
    if (data === undefined)
      throw new Error(`it is ${typeof payload === 'function' ? 'a function' : 'undefined'}`);
    return writer.hasBigInt ? stringifyWithBigInt(data) : JSON.stringify(data);
  } catch (error) {
    throw writer.explain(error);
  }
}

/** An instance of another class as plain data, written as a field with `@Type(() => type)` would be. */
export function writtenAs(type: PayloadClass, instance: object): unknown {
  const writer = new JsonWriter();
  try {
    return writer.value(instance, type);
  } catch (error) {
    throw writer.explain(error);
  }
}

/** Reduces a payload to plain data. What is plain already is not copied. */
class JsonWriter {
  hasBigInt = false;
  /** The way to the value in hand, which a throw leaves in place. */
  private readonly path: (string | number)[] = [];

  explain(error: unknown): unknown {
    if (isRabbitError(error)) return error;
    return invalidMessage(`The payload cannot be written as JSON${this.place}: ${messageOf(error)}.`, error);
  }

  private get place(): string {
    const steps = this.path
      .slice(0, SHOWN_STEPS)
      .map((it) => (typeof it === 'number' ? `[${it}]` : `.${it}`));
    return steps.length > 0 ? ` at ${steps.join('').replace(/^\./, '')}` : '';
  }

  /** `type` and `rule` come from the `@Type` of the field that holds the value. */
  value(value: unknown, type?: unknown, rule?: FieldRule): unknown {
    if (type && isScalarType(type) && !isCollection(value)) return this.value(toScalar(value, type));
    if (typeof value === 'string' || value === null || value === undefined) return value;
    const { toJSON } = value as { toJSON?: unknown };
    if (typeof toJSON !== 'function') return this.data(value, type, rule);
    const written: unknown = toJSON.call(value, String(this.path.at(-1) ?? ''));
    if (isInvalidDate(value, written)) throw new Error('it holds an invalid date');
    // Another class's `toJSON` knows nothing of what `type` leaves out.
    const isForeign = typeof type === 'function' && !(value instanceof type);
    return this.data(withoutExcluded(written, value), isForeign ? type : undefined);
  }

  private data(value: unknown, type?: unknown, rule?: FieldRule): unknown {
    if (typeof value === 'object' && value !== null) return this.object(value, type, rule);
    if (typeof value === 'number' && !Number.isFinite(value)) throw new Error(`it holds ${value}`);
    if (typeof value === 'symbol') throw new Error('it holds a symbol');
    if (typeof value === 'bigint') this.hasBigInt = true;
    return typeof value === 'function' ? undefined : value;
  }

  private object(value: object, type: unknown, rule?: FieldRule): unknown {
    if (this.path.length > MAX_DEPTH)
      throw new Error(`it is circular, or nested more than ${MAX_DEPTH} levels deep`);
    if (Array.isArray(value)) return this.list(value, type, rule);
    const { property = '', subTypes } = rule?.type?.options?.discriminator ?? {};
    if (!isInstance(value)) {
      const named = subTypes?.find((it) => it.name === (value as Fields)[property]);
      if (named) return tagged(this.instance(value as Fields, named.value), property, named.name);
      return type && type !== Object
        ? this.instance(value as Fields, type as PayloadClass)
        : this.plain(value as Fields);
    }
    if (isSet(value)) return this.list([...value], type, rule);
    if (isMap(value)) return this.map(value, type, rule);
    if (isBoxedPrimitive(value)) return this.data(value.valueOf());

    const own = classOf(value);
    const opaque = writingRules(own).exposed.length === 0 && describeOpaque(value);
    if (opaque) throw new Error(`it holds ${opaque}`);
    const subType = subTypes && nearest(own, subTypes);
    const fields = this.instance(
      value as Fields,
      subTypes || !type || type === Object ? own : (type as PayloadClass),
    );
    return subType ? tagged(fields, property, subType.name) : fields;
  }

  private at(step: string | number, value: unknown, type?: unknown, rule?: FieldRule): unknown {
    this.path.push(step);
    const data = this.value(value, type, rule);
    if (typeof step === 'number' && typeof value === 'function') throw new Error('it holds a function');
    this.path.pop();
    return data;
  }

  private list(items: unknown[], type: unknown, rule?: FieldRule): unknown[] {
    let copy: unknown[] | undefined;
    for (let index = 0; index < items.length; index++) {
      const item = items[index];
      const data = this.at(index, item, type, rule);
      if (data !== item) (copy ??= Array.from(items))[index] = data;
    }
    return copy ?? items;
  }

  private plain(fields: Fields): Fields {
    let copy: Fields | undefined;
    for (const key in fields) {
      const field = fields[key];
      if (typeof field === 'string' || Number.isFinite(field)) continue;
      const data = this.at(key, field);
      if (data !== field) (copy ??= { ...fields })[key] = data;
    }
    return copy ?? fields;
  }

  private map(entries: Map<unknown, unknown>, type: unknown, rule?: FieldRule): Fields {
    const fields: Fields = {};
    for (const [key, value] of entries) {
      if (!/^(string|number|bigint|boolean)$/.test(typeof key) || Object.hasOwn(fields, String(key))) {
        throw new Error('it holds a Map whose keys are not distinct strings or numbers');
      }
      define(fields, String(key), this.at(String(key), value, type, rule));
    }
    return fields;
  }

  /** By the rules of `type`, and without what the value's own class leaves out or masks. */
  private instance(source: Fields, type: PayloadClass): Fields {
    const rules = writingRules(type);
    const own = isInstance(source) ? writingRules(classOf(source)) : rules;
    const fields: Fields = {};
    const properties = Object.keys(source);
    for (const property of rules.exposed) if (!properties.includes(property)) properties.push(property);
    for (const property of properties) {
      const [declared, actual] = [ruleFor(rules, property), ruleFor(own, property)];
      if (declared === null || actual === null) continue;
      const rule = actual?.transform ? actual : declared;
      const data = rule ? this.field(rule, source, fields) : this.at(property, source[property]);
      const key = declared?.key ?? property;
      if (data === undefined) continue;
      if (Object.hasOwn(fields, key)) throw new Error(`it has two fields that are written as "${key}"`);
      if (key === '__proto__') define(fields, key, data);
      else fields[key] = data;
    }
    return fields;
  }

  private field(rule: FieldRule, source: Fields, target: Fields): unknown {
    const { property, transform } = rule;
    this.path.push(property);
    const field = source[property];
    let value = transform ? transform(field, source) : field;
    // A method with @Expose stands for its result.
    if (value === field && typeof field === 'function' && rule.exposed && !Object.hasOwn(source, property)) {
      value = field.call(source);
    }
    const data = this.value(value, declaredType(rule, source, target), rule);
    this.path.pop();
    return data;
  }
}

/** A `toJSON()` that spreads `this` must not bring back what the class leaves out. */
function withoutExcluded(written: unknown, source: object): unknown {
  if (typeof written !== 'object' || written === null || !isInstance(source)) return written;
  const { fields } = writingRules(classOf(source));
  const leaks = ([key, value]: [string, unknown]): boolean =>
    fields.get(key) === null && value === source[key as keyof object];
  if (fields.size === 0 || !Object.entries(written).some(leaks)) return written;
  return Object.fromEntries(Object.entries(written).filter((entry) => !leaks(entry)));
}

/** The subtype that a class is, or else the one that it extends most closely. */
function nearest<T extends { value: unknown }>(type: unknown, subTypes: T[]): T | undefined {
  if (!type) return undefined;
  return subTypes.find((it) => it.value === type) ?? nearest(Object.getPrototypeOf(type), subTypes);
}

function tagged(fields: Fields, discriminator: string, name: string): Fields {
  define(fields, discriminator, name);
  return fields;
}

const isCollection = (value: unknown): boolean => Array.isArray(value) || isSet(value) || isMap(value);

/** `JSON.stringify` refuses a bigint, and Node 20 has no `JSON.rawJSON`. */
function stringifyWithBigInt(data: unknown): string {
  if (typeof data === 'bigint') return String(data);
  if (typeof data !== 'object' || data === null) return JSON.stringify(data ?? null);
  if (Array.isArray(data)) return `[${Array.from(data, stringifyWithBigInt).join()}]`;
  const fields = Object.entries(data).filter(([, field]) => field !== undefined);
  return `{${fields.map(([key, field]) => `${JSON.stringify(key)}:${stringifyWithBigInt(field)}`).join()}}`;
}
