import { integer, nameOf, valuesAmong } from 'nestjs-warren';
import { z } from 'zod';
import type { FederationUpstream } from './federation-upstream.js';
import { ManagedValue } from './managed-value.js';
import { parseLinkOptions, valueOrName } from './options.js';

const TARGETS = ['exchanges', 'queues', 'all', 'classic_queues', 'quorum_queues', 'streams'] as const;

/** The options of a `Policy`. */
export interface PolicyOptions {
  /** A regular expression for the names that it applies to. */
  pattern: string | RegExp;
  /** The three queue types need RabbitMQ 3.12. */
  applyTo: (typeof TARGETS)[number];
  /** Only the matching policy with the highest priority applies: 0 by default. */
  priority?: number;
  /** Federates what it applies to. A value is declared with the policy; a name refers. */
  federationUpstream?: string | FederationUpstream;
  /** Any other policy keys, as RabbitMQ spells them. */
  definition?: Readonly<Record<string, unknown>>;
}

const expression = z
  .custom<RegExp>((it) => typeof (it as RegExp | undefined)?.source === 'string')
  .refine(({ flags }) => /^[iug]*$/.test(flags), 'can have no flag but i')
  .transform(({ source, ignoreCase }) => (ignoreCase ? `(?i)${source}` : source));

const schema = z
  .strictObject({
    pattern: z.union([z.string().min(1), expression], 'expected a regular expression, or its text'),
    applyTo: z.enum(TARGETS),
    priority: integer(Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER).default(0),
    federationUpstream: valueOrName<FederationUpstream>('federation upstream').optional(),
    definition: z.record(z.string(), z.json().optional()).default({}),
  })
  .refine(
    (it) => it.federationUpstream !== undefined || Object.keys(it.definition).length > 0,
    'It needs a federationUpstream or a definition',
  );

/** Settings that the broker applies to every exchange or queue whose name matches. */
export class Policy extends ManagedValue {
  constructor(name: string, options: PolicyOptions) {
    const {
      pattern,
      applyTo,
      priority,
      federationUpstream: upstream,
      definition,
    } = parseLinkOptions('policy', name, schema, options);
    const body = {
      pattern,
      priority,
      'apply-to': applyTo,
      definition: { ...definition, ...(upstream && { 'federation-upstream': nameOf(upstream) }) },
    };
    super('policy', name, (vhost) => ({ path: ['policies', vhost, name], body }), valuesAmong(upstream));
  }
}
