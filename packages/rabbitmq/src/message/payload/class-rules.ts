// class-transformer's own walk calls a payload's functions, changes the payload, drops keys and takes quadratic
// time. So its decorators are read here, once for each class, and applied to the fields that have one.
import { Exclude, TransformationType, type ExposeMetadata, type TypeMetadata } from 'class-transformer';
import { defaultMetadataStorage as storage } from 'class-transformer/cjs/storage.js';
import { invalidOptions } from '../../support/errors.js';
import type { PayloadClass } from '../converter.js';

/** What the decorators say of one field, in one direction. */
export interface FieldRule {
  property: string;
  /** Its name in JSON. */
  key: string;
  /** By `@Expose`, so it counts even where the source lacks it. */
  exposed: boolean;
  type?: TypeMetadata;
  transform?: (value: unknown, source: object) => unknown;
}

/** What the decorators say of a class, in one direction. */
export interface ClassRules {
  /** By the name that the source has for the field. Null for one that is left out. */
  fields: Map<string, FieldRule | null>;
  exposed: string[];
  /** By `@Exclude` on the class. */
  exposedOnly: boolean;
}

export const readingRules = cached((type) => rulesOf(type, TransformationType.PLAIN_TO_CLASS));
export const writingRules = cached((type) => rulesOf(type, TransformationType.CLASS_TO_PLAIN));

/** The rule for a field: none if the class says nothing of it, and null if the class leaves it out. */
export function ruleFor({ fields, exposedOnly }: ClassRules, name: string): FieldRule | null | undefined {
  const rule = fields.get(name);
  return exposedOnly && !rule?.exposed ? null : rule;
}

/** The class that `@Type` names for a field. */
export function declaredType({ type, property }: FieldRule, source: object, target: object): unknown {
  return type?.typeFunction
    ? type.typeFunction({ newObject: target, object: source as Record<string, unknown>, property })
    : type?.reflectedType;
}

function cached(make: (type: PayloadClass) => ClassRules): (type: PayloadClass) => ClassRules {
  const rules = new WeakMap<PayloadClass, ClassRules>();
  return (type) => rules.get(type) ?? (rules.set(type, make(type)).get(type) as ClassRules);
}

function rulesOf(type: PayloadClass, direction: TransformationType): ClassRules {
  assertDecoratorsAreVisible();
  const nameOf = (it: FieldRule): string =>
    direction === TransformationType.PLAIN_TO_CLASS ? it.key : it.property;
  const exposed = new Set(storage.getExposedProperties(type, direction));
  const excluded = storage.getExcludedProperties(type, direction);
  const fields: ClassRules['fields'] = new Map(excluded.map((property) => [property, null]));
  const rules = decoratedProperties(type).map((property) => {
    const { name: key = property, groups }: ExposeMetadata['options'] =
      storage.findExposeMetadata(type, property)?.options ?? {};
    const rule: FieldRule = {
      property,
      key,
      exposed: exposed.has(property),
      type: storage.findTypeMetadata(type, property),
      transform: transformOf(type, property, direction),
    };
    // No group is ever asked for.
    return { rule, leftOut: !!groups?.length || excluded.includes(property) };
  });
  for (const { rule, leftOut } of rules)
    fields.set(rule.property, leftOut ? null : { ...rule, exposed: false });
  // A name that `@Expose` gives wins over a property of that name.
  rules.sort((a, b) => Number(a.rule.key !== a.rule.property) - Number(b.rule.key !== b.rule.property));
  for (const { rule, leftOut } of rules) fields.set(nameOf(rule), leftOut ? null : rule);
  return {
    fields,
    exposed: rules.flatMap(({ rule }) => (rule.exposed ? [nameOf(rule)] : [])),
    exposedOnly: storage.getStrategy(type) === 'excludeAll',
  };
}

function decoratedProperties(type: PayloadClass): string[] {
  const properties = new Set(storage.getExposedMetadatas(type).map(({ propertyName }) => propertyName));
  for (let owner: unknown = type; owner; owner = Object.getPrototypeOf(owner)) {
    for (const byOwner of [storage._typeMetadatas, storage._transformMetadatas]) {
      for (const property of byOwner.get(owner)?.keys() ?? []) properties.add(property);
    }
  }
  return [...properties].filter((property) => property !== undefined);
}

function transformOf(type: PayloadClass, key: string, direction: TransformationType): FieldRule['transform'] {
  const transforms = storage
    .findTransformMetadatas(type, key, direction)
    .filter(({ options }) => !options?.groups?.length);
  if (transforms.length === 0) return undefined;
  return (first, obj) =>
    transforms.reduce(
      (value, { transformFn }) => transformFn({ value, key, obj, type: direction, options: {} }),
      first,
    );
}

/** A bundler can load class-transformer twice, and `@Exclude` would then be ignored without a word. */
function assertDecoratorsAreVisible(): void {
  if (storage.getStrategy(Probe) === 'excludeAll' && storage._typeMetadatas) return;
  throw invalidOptions(
    "The decorators of class-transformer cannot be read. If the app is bundled, keep class-transformer out of the bundle, or alias it to 'class-transformer/cjs'.",
  );
}

@Exclude()
class Probe {}
