import type { Type } from '@nestjs/common';
import { INQUIRER, REQUEST } from '@nestjs/core';
import { invalidOptions } from '../support/errors.js';
import { Log } from '../support/log.js';
import type { Component } from './internals.js';
import { listenerClasses } from './metadata.js';

const isOrExtends = (type: Type | undefined, listener: Type): boolean =>
  type === listener || type?.prototype instanceof listener;

/** Whether a component's class, or one of its methods, is a listener. */
export const hasListeners = ({ type }: Component): boolean =>
  [...listenerClasses].some((it) => isOrExtends(type, it));

/**
 * Tells of listener classes that have no provider, if one of the app's providers could be hiding them.
 * Otherwise they are taken to belong to another app in the same code base.
 */
export function checkHiddenListeners(components: readonly Component[]): void {
  const suspects = components.filter(mayHideListener);
  if (suspects.length === 0) return;
  const isProvided = (listener: Type): boolean =>
    components.some(({ token, type }) => token === listener || isOrExtends(type, listener));
  const missing = new Set([...listenerClasses].flatMap((it) => (isProvided(it) ? [] : it.name)));
  // Two classes may share a name.
  const provided = new Set(components.map(({ type }) => type?.name));

  for (const { name, factory } of suspects.filter(({ scoped }) => scoped)) {
    // Without comments and strings, a factory's source names a class only to use it.
    const code = String(factory).replace(/\/\/.*|\/\*[^]*?\*\/|(["'`]).*?\1/g, '');
    const named = code.match(/[\w$]+/g)?.find((word) => missing.has(word) && !provided.has(word));
    if (!named) continue;
    throw invalidOptions(
      `The listeners of ${named} would not run: the factory of ${name} is scoped, so Nest does not call it at boot. Use { provide: ${named}, useFactory }, and useExisting for another token.`,
    );
  }
  if (missing.size === 0) return;
  new Log().write(
    'warn',
    `These listener classes do not run, as no provider is known to make them: ${[...missing].join(', ')}. ` +
      `If ${suspects.map(({ name }) => name).join(' or ')} does, give each class a provider with the class as its token.`,
  );
}

/** A scoped factory is not called before a request. A promise or a list is not itself a listener. */
function mayHideListener({ factory, scoped, token, type, instance }: Component): boolean {
  if (scoped) return !!factory && token !== REQUEST && token !== INQUIRER;
  const items: unknown[] = Array.isArray(instance) ? instance.flat() : [];
  return type === Promise || items.some((it) => listenerClasses.has(it?.constructor as Type));
}
