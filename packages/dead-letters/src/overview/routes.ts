import { CustomExchange, routeMessage, type Binding, type RoutingTable } from 'nestjs-warren';
import {
  readRouting,
  settingsOf,
  type ManagementApi,
  type QueueDefinition,
} from '../../../rabbitmq/src/internal.js';

/** The exchanges and bindings of a vhost. */
export interface Routes extends RoutingTable {
  /** All but those of the default exchange. */
  bindings: Binding[];
}

export async function readRoutes(api: ManagementApi): Promise<Routes> {
  const found = await readRouting(api);
  const byName = new Map(
    Array.from(found.exchanges, ([name, it]) => [
      name,
      new CustomExchange(name, it.type, { arguments: it.arguments }),
    ]),
  );
  const bindings = found.bindings.filter(({ exchange }) => exchange !== '');
  const bySource = new Map<string, Binding[]>(bindings.map(({ exchange }) => [exchange, []]));
  for (const binding of bindings) bySource.get(binding.exchange)?.push(binding);
  return { bindings, exchange: (name) => byName.get(name), bindingsFrom: (name) => bySource.get(name) ?? [] };
}

/** The queues that a queue's dead-letter exchange leads to. */
export function deadLetterTargets(routes: Routes, queue: QueueDefinition): string[] {
  const [exchange] = settingsOf(queue, 'dead-letter-exchange') as string[];
  const [key] = settingsOf(queue, 'dead-letter-routing-key') as string[];
  if (exchange === undefined) return [];
  // With no dead-letter key each message keeps its own, so any binding may match, as if the type were unknown.
  const anyBinding: RoutingTable = { ...routes, exchange: () => undefined };
  return [...routeMessage(key === undefined ? anyBinding : routes, exchange, key ?? '')];
}
