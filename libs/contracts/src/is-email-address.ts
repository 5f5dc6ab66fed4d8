import { isEmail, ValidateBy } from 'class-validator';

const CONTROL_OR_BROKEN_CHARACTER = /[\p{Cc}\p{Cs}]/u;

/** `@IsEmail()` alone throws on half a surrogate pair, and lets control characters through. */
export function IsEmailAddress(): PropertyDecorator {
  return ValidateBy({
    name: 'isEmailAddress',
    validator: {
      validate: (value: unknown) =>
        typeof value === 'string' && !CONTROL_OR_BROKEN_CHARACTER.test(value) && isEmail(value),
      defaultMessage: () => '$property must be an email address',
    },
  });
}
