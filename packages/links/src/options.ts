import { integer, parseOptions, RabbitError, type Declarable } from 'nestjs-warren';
import { z } from 'zod';

/** What federation and shovels have in common. */
export interface LinkOptions {
  /** Messages under way at once: 1,000 by default. */
  prefetch?: number;
  /** The wait before a broken link is tried again: 5 by default. */
  reconnectDelaySeconds?: number;
  /** `'on-confirm'` by default. The others are faster, and lose messages when the link breaks. */
  ackMode?: 'on-confirm' | 'on-publish' | 'no-ack';
}

export const linkShape = {
  prefetch: integer(1, 65_535).default(1000),
  // With 0 a shovel would never come back.
  reconnectDelaySeconds: integer(1).default(5),
  ackMode: z.enum(['on-confirm', 'on-publish', 'no-ack']).default('on-confirm'),
};

/** A declarable of this kind or type, or a name that refers to one. */
export function valueOrName<T extends Declarable & { name: string }>(what: string): z.ZodType<T | string> {
  const fits = (it: unknown): boolean => {
    const { kind, type } = Object(it) as Record<string, unknown>;
    return typeof it === 'string' ? it !== '' : kind === what || type === what;
  };
  return z.custom<T | string>(fits, `expected the ${what} or its name`);
}

/** Names each bad option, and never its value, which may hold a password. */
export function parseLinkOptions<T>(type: string, name: string, schema: z.ZodType<T>, options: unknown): T {
  // In a URL's path, dots alone would mean a folder.
  if (typeof name !== 'string' || /^\.{0,2}$|:\/\//.test(name)) {
    const why = 'needs a name as its first argument, and one that is no URI and not just dots';
    throw new RabbitError('INVALID_OPTIONS', `The ${type} ${why}.`);
  }
  return parseOptions(schema, options, `The ${type} "${name}"`);
}
