// No type of class-validator appears here, so that an app without that optional peer can compile against the add-ons.
import { loadValidator } from './class-validator.js';
import type { PayloadClass } from '../converter.js';

/** One decorator of class-validator, as it records it. */
export interface ValidationRule {
  propertyName: string;
  type: string;
  name?: string;
  each: boolean;
  constraints?: unknown[];
}

export type RuleReader = (type: PayloadClass) => ValidationRule[];

/** The reader finds no rules if class-validator is not installed. */
export async function loadRuleReader(): Promise<RuleReader> {
  const storage = (await loadValidator())?.getMetadataStorage();
  return (type) => storage?.getTargetValidationMetadatas(type, '', false, false) ?? [];
}
