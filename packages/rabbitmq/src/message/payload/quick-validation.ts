import type * as ClassValidator from 'class-validator';

type Validator = typeof ClassValidator;
type Metadata = ReturnType<ClassValidator.MetadataStorage['getTargetValidationMetadatas']>[number];
type Check = (value: unknown, object: object) => boolean;

interface PropertyChecks {
  property: string;
  conditions: Check[];
  rules: Check[];
}

const checksByClass = new WeakMap<object, PropertyChecks[]>();

/**
 * Whether an instance surely passes its rules. class-validator looks up and sorts a class's rules again for each
 * object, which costs several times the rules themselves. Here that is done once. Where this says no, for a broken
 * rule or one that is not built in, class-validator's own `validate` has the last word.
 */
export function surelyValid(instance: object, validator: Validator): boolean {
  const { constructor: type } = instance;
  if (typeof type !== 'function') return false;
  let checks = checksByClass.get(type);
  if (!checks) checksByClass.set(type, (checks = checksOf(type, validator)));
  for (const { property, conditions, rules } of checks) {
    const value: unknown = instance[property as keyof object];
    const holds = (check: Check): boolean => check(value, instance);
    if (conditions.every(holds) && !rules.every(holds)) return false;
  }
  return true;
}

function checksOf(type: object, validator: Validator): PropertyChecks[] {
  const storage = validator.getMetadataStorage();
  const all = storage.getTargetValidationMetadatas(type as () => void, '', false, false);
  const { CONDITIONAL_VALIDATION, WHITELIST } = validator.ValidationTypes;
  return Object.entries(storage.groupByPropertyName(all)).map(([property, own]) => ({
    property,
    conditions: own
      .filter((it) => it.type === CONDITIONAL_VALIDATION)
      .map(
        ({ constraints }): Check =>
          (value, object) =>
            (constraints[0] as (object: object, value: unknown) => boolean)(object, value),
      ),
    rules: own
      .filter((it) => it.type !== CONDITIONAL_VALIDATION && it.type !== WHITELIST)
      .flatMap((it) => rulesOf(it, validator)),
  }));
}

function rulesOf(
  { type, constraintCls, constraints, each, propertyName: property }: Metadata,
  validator: Validator,
): Check[] {
  if (type === validator.ValidationTypes.NESTED_VALIDATION) {
    const nested = (value: unknown): boolean => {
      if (Array.isArray(value)) return value.every(nested);
      return (
        value === undefined ||
        (value instanceof Object && !(Symbol.iterator in value) && surelyValid(value, validator))
      );
    };
    return [nested];
  }
  const rules = validator.getMetadataStorage().getTargetValidatorConstraints(constraintCls);
  // The package exports each built-in rule's name. A user's rule may be slow, and must not run twice.
  const names: unknown[] = Object.values(validator);
  if (rules.length === 0 || !rules.every(({ name, async }) => !async && names.includes(name)))
    return [() => false];
  return rules.map(({ instance: rule }): Check => (value, object) => {
    const about = { value, object, property, constraints, targetName: object.constructor.name };
    if (!each || typeof value !== 'object' || value === null) return rule.validate(value, about) === true;
    return Array.isArray(value) && value.every((item) => rule.validate(item, about) === true);
  });
}
