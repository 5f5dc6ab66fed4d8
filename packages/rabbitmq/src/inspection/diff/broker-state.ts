import { Binding } from '../../topology/binding.js';
import type { Arguments, ManagementAccess } from '../../topology/declarable.js';
import { ManagementApi, WITHOUT_STATISTICS } from '../../admin/management-api.js';

// These shapes are the management API's own.

export interface FoundQueue {
  name: string;
  type: string;
  durable: boolean;
  auto_delete: boolean;
  arguments: Arguments;
  /** Older brokers leave these two out. */
  policy?: string | null;
  operator_policy?: string | null;
}

export interface FoundExchange extends Omit<FoundQueue, 'policy' | 'operator_policy'> {
  internal: boolean;
}

interface FoundBinding {
  source: string;
  destination: string;
  destination_type: 'queue' | 'exchange';
  routing_key: string;
  arguments: Arguments;
}

export interface FoundPolicy {
  name: string;
  pattern: string;
  priority: number;
  'apply-to': string;
  definition: Arguments;
}

/** What one vhost holds. */
export interface BrokerState {
  queues: Map<string, FoundQueue>;
  exchanges: Map<string, FoundExchange>;
  bindings: Binding[];
  policies: FoundPolicy[];
  operatorPolicies: FoundPolicy[];
}

export async function readBrokerState(access: ManagementAccess, signal: AbortSignal): Promise<BrokerState> {
  // Each call of the function may fetch a token.
  let login: ReturnType<ManagementAccess['credentials']> | undefined;
  const api = new ManagementApi(
    { ...access, credentials: () => (login ??= access.credentials()) },
    { subject: 'The topology was not compared', tag: 'management', signal },
  );
  // One after another, so that a refusal costs one request and a large vhost is not asked for everything at once.
  return {
    policies: await api.list('policies'),
    operatorPolicies: await api.list('operator-policies'),
    queues: byName(await api.list<FoundQueue>('queues', WITHOUT_STATISTICS)),
    ...(await readRouting(api)),
  };
}

export async function readRouting(api: ManagementApi): Promise<Pick<BrokerState, 'exchanges' | 'bindings'>> {
  return {
    exchanges: byName(await api.list<FoundExchange>('exchanges', WITHOUT_STATISTICS)),
    bindings: (await api.list<FoundBinding>('bindings')).map(toBinding),
  };
}

function toBinding({
  source,
  destination,
  destination_type,
  routing_key,
  arguments: args,
}: FoundBinding): Binding {
  const end = destination_type === 'queue' ? { queue: destination } : { destinationExchange: destination };
  return new Binding({ ...end, exchange: source, key: routing_key, arguments: args });
}

const byName = <T extends { name: string }>(all: T[]): Map<string, T> =>
  new Map(all.map((it) => [it.name, it]));

/** An argument's value as text, equal for ours and for the API's JSON of it. */
export function textOf(value: unknown): string {
  if (value === undefined) return 'none';
  if (Buffer.isBuffer(value) || typeof value !== 'object' || value === null) return String(value as string);
  if ('!' in value && 'value' in value) return textOf(value.value);
  const entries = Object.entries(value).filter(([, it]) => it !== undefined);
  return JSON.stringify(entries.map(([name, it]) => `${name}=${textOf(it)}`).sort());
}
