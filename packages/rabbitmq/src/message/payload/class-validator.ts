import type * as ClassValidator from 'class-validator';
import { messageOf, RabbitError } from '../../support/errors.js';
import type { PayloadClass } from '../converter.js';

type Validator = typeof ClassValidator;

// A missing dependency of class-validator has the same error code, so only the text tells the two apart.
// The first form is Node's, jest's and webpack's; the second is Yarn's.
const NOT_INSTALLED =
  /^(Cannot find (module|package) 'class-validator'|\S+ tried to access class-validator )/;

let loading: Promise<Validator | undefined> | undefined;
let loaded: Validator | undefined;

/** The optional peer, or nothing if it is not installed. Any other failure rejects, as rules would be skipped. */
export function loadValidator(): Promise<Validator | undefined> {
  return (loading ??= import('class-validator').then(
    (module) => (loaded = module),
    (cause: unknown) => {
      if (NOT_INSTALLED.test(messageOf(cause))) return undefined;
      throw new RabbitError(
        'INVALID_OPTIONS',
        `class-validator is installed but fails to load, so payloads cannot be validated. Reinstall or remove it. ${messageOf(cause)}`,
        { cause },
      );
    },
  ));
}

/** What `loadValidator` has loaded. The boot awaits that before it looks for listeners. */
export function loadedValidator(): Validator | undefined {
  return loaded;
}

/** Whether a class, or one that it extends, has class-validator's decorators. */
export function hasRules(type: PayloadClass): boolean {
  return !!loaded?.getMetadataStorage().getTargetValidationMetadatas(type, '', false, false).length;
}
