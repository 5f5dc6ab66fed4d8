import type { RabbitError } from 'nestjs-warren';
import { invalidOptions } from '../../../rabbitmq/src/internal.js';

// The core reads these texts, so they are RabbitMQ's own.

const NAMES = { 403: 'ACCESS_REFUSED', 404: 'NOT_FOUND', 405: 'RESOURCE_LOCKED', 406: 'PRECONDITION_FAILED' };

type Kind = 'queue' | 'exchange';

export function refusal(code: keyof typeof NAMES, text: string): Error {
  return Object.assign(new Error(`${NAMES[code]} - ${text}`), { code });
}

export const resource = (kind: Kind, name: string): string => `${kind} '${name}' in vhost '/'`;

export const notFound = (kind: Kind, name: string): Error => refusal(404, `no ${resource(kind, name)}`);

/** Refuses a declaration that differs from what exists. */
export function assertEquivalent(
  kind: Kind,
  name: string,
  received: Record<string, unknown>,
  current: Record<string, unknown>,
): void {
  const differing = Object.keys({ ...received, ...current }).find((key) => received[key] !== current[key]);
  if (differing === undefined) return;
  const show = (value: unknown): string => (value === undefined ? 'none' : `'${value as string}'`);
  throw refusal(
    406,
    `inequivalent arg '${differing}' for ${resource(kind, name)}: ` +
      `received ${show(received[differing])} but current is ${show(current[differing])}`,
  );
}

export function notModelled(what: string, remedy = 'Test this on a real broker.'): RabbitError {
  return invalidOptions(`The test kit does not model ${what}. ${remedy}`);
}
