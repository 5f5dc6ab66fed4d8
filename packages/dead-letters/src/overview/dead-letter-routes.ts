import { Binding, CustomExchange, routeMessage, type RoutingTable } from 'nestjs-warren';
import type { ManagementApi } from '../../../management/src/management-api.js';
import { settingsOf, type QueueDefinition } from '../reading/definition.js';

interface ListedExchange {
  name: string;
  type: string;
  arguments: Record<string, unknown>;
}

interface ListedBinding {
  source: string;
  destination: string;
  destination_type: 'queue' | 'exchange';
  routing_key: string;
}

/** The queues that a queue's dead-letter exchange leads to. */
export type DeadLetterRoutes = (queue: QueueDefinition) => string[];

export async function readDeadLetterRoutes(api: ManagementApi): Promise<DeadLetterRoutes> {
  const [exchanges, bindings] = await Promise.all([
    api.list<ListedExchange>('exchanges', { disable_stats: 'true' }),
    api.list<ListedBinding>('bindings'),
  ]);
  const byName = new Map(
    exchanges.map((it) => [it.name, new CustomExchange(it.name, it.type, { arguments: it.arguments })]),
  );
  const bySource = new Map<string, Binding[]>();
  for (const { source, destination, destination_type: type, routing_key: key } of bindings) {
    const target = type === 'queue' ? { queue: destination } : { destinationExchange: destination };
    if (!bySource.has(source)) bySource.set(source, []);
    bySource.get(source)?.push(new Binding({ exchange: source, key, ...target }));
  }
  const table: RoutingTable = {
    exchange: (name) => byName.get(name),
    bindingsFrom: (name) => bySource.get(name) ?? [],
  };
  // With no dead-letter key each message keeps its own, so any binding may match, as if the type were unknown.
  const anyBinding: RoutingTable = { ...table, exchange: () => undefined };

  return (queue) => {
    const [exchange] = settingsOf(queue, 'dead-letter-exchange') as string[];
    const [key] = settingsOf(queue, 'dead-letter-routing-key') as string[];
    if (exchange === undefined) return [];
    return [...routeMessage(key === undefined ? anyBinding : table, exchange, key ?? '')];
  };
}
