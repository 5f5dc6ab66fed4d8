import { declaredType, readingRules, ruleFor, type FieldRule } from './class-rules.js';
import type { PayloadClass } from '../converter.js';
import { define, isInstance } from '../objects.js';
import { isScalarType, toScalar } from './scalars.js';

type Fields = Record<string, unknown>;

type InheritedKey = [instance: object, key: string, value: unknown];

/** A payload's keys that every object has. They mislead class-validator: `constructor` hides an instance's class. */
const withheld = new WeakMap<object, InheritedKey[]>();

/** Makes an instance of parsed data, or of each item of a list. What the class says nothing about is kept as it is. */
export function instantiate(value: unknown, type: PayloadClass): unknown {
  if (Array.isArray(value)) return value.map((item) => instantiate(item, type));
  const builder = new InstanceBuilder();
  const instance = builder.value(value, type);
  if (builder.withheld.length > 0) withheld.set(instance as object, builder.withheld);
  return instance;
}

/** Call it once what `instantiate` made has been validated. */
export function restoreInheritedKeys<T extends object>(payload: T): T {
  for (const [instance, key, value] of withheld.get(payload) ?? []) define(instance, key, value);
  return payload;
}

/** Call it before the payload is validated again. */
export function removeInheritedKeys(payload: object): void {
  for (const [instance, key] of withheld.get(payload) ?? []) Reflect.deleteProperty(instance, key);
}

class InstanceBuilder {
  readonly withheld: InheritedKey[] = [];

  value(value: unknown, type: unknown, polymorphic?: FieldRule['type']): unknown {
    if (Array.isArray(value)) return value.map((item) => this.value(item, type, polymorphic));
    if (isScalarType(type)) return toScalar(value, type);
    if (typeof value !== 'object' || value === null) return value;
    const { discriminator, keepDiscriminatorProperty } = polymorphic?.options ?? {};
    if (!discriminator)
      return type && type !== Object ? this.instance(value as Fields, type as PayloadClass) : value;
    const { [discriminator.property]: name, ...rest } = value as Fields;
    const subType = discriminator.subTypes.find((it) => it.name === name)?.value;
    return this.value(keepDiscriminatorProperty ? value : rest, subType ?? type);
  }

  private instance(source: Fields, type: PayloadClass): object {
    const rules = readingRules(type);
    const instance = new (type as new () => Fields)();
    const keys = Object.keys(source);
    for (const key of rules.exposed) if (!Object.hasOwn(source, key)) keys.push(key);
    for (const key of keys) {
      const rule = ruleFor(rules, key);
      if (rule === null) continue;
      const property = rule?.property ?? key;
      const value = Object.hasOwn(source, key) || isInstance(source) ? source[key] : undefined;
      if (property in Object.prototype) this.shadow(instance, property, value);
      else if (isSettable(instance, property)) {
        instance[property] = rule ? this.field(rule, value, source, instance) : value;
      }
    }
    return instance;
  }

  private field(rule: FieldRule, value: unknown, source: object, target: object): unknown {
    const type = declaredType(rule, source, target);
    const collection: unknown = rule.type?.reflectedType;
    const read = (item: unknown): unknown => this.value(item, type, rule.type);
    if (typeof value !== 'object' || value === null) value = read(value);
    else if (Array.isArray(value)) value = collect(value.map(read), collection);
    else if (collection !== Map) value = read(value);
    else value = new Map(Object.entries(value).map(([key, item]) => [key, read(item)]));
    return rule.transform ? rule.transform(value, source) : value;
  }

  /** A key that every object has, such as `toString`, is data unless the class has a member of that name. */
  private shadow(instance: Fields, key: string, value: unknown): void {
    if (
      key === 'constructor' ||
      key === '__proto__' ||
      instance[key] === Object.prototype[key as keyof object]
    )
      this.withheld.push([instance, key, value]);
  }
}

/** Data never replaces a method, nor a getter that the sender's class wrote out. */
function isSettable(instance: Fields, property: string): boolean {
  if (Object.hasOwn(instance, property)) return typeof instance[property] !== 'function';
  if (!(property in instance)) return true;
  for (let owner: object = instance; ; owner = Object.getPrototypeOf(owner) as object) {
    const member = Object.getOwnPropertyDescriptor(owner, property);
    if (member) return member.set !== undefined;
  }
}

/** A field whose own type is a Set or a subclass of Array gets one. */
function collect(items: unknown[], type: unknown): unknown {
  if (type === Set) return new Set(items);
  return (type as PayloadClass | undefined)?.prototype instanceof Array
    ? (type as typeof Array).from(items)
    : items;
}
