import type { Type } from '@nestjs/common';
import { INQUIRER, REQUEST } from '@nestjs/core';
import { invalidOptions } from '../support/errors.js';
import { Log } from '../support/log.js';
import type { Component } from './internals.js';
import { listenerClasses } from './metadata.js';

/**
 * A scoped factory is not called before a request, so only its token can tell that it makes a listener.
 * Where a listener class has no provider and such a factory could be making it, this says so.
 */
export function checkScopedFactories(components: readonly Component[]): void {
  const factories = components.filter(
    ({ factory, scoped, token }) => factory && scoped && token !== REQUEST && token !== INQUIRER,
  );
  if (factories.length === 0) return;
  const isProvided = (listener: Type): boolean =>
    components.some(
      ({ token, type }) => token === listener || type === listener || type?.prototype instanceof listener,
    );
  const missing = new Set([...listenerClasses].flatMap((it) => (isProvided(it) ? [] : it.name)));
  // Two classes may share a name.
  const provided = new Set(components.map(({ type }) => type?.name));

  for (const { name, factory } of factories) {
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
      `If a scoped factory does (${factories.map(({ name }) => name).join(', ')}), make the class its token.`,
  );
}
