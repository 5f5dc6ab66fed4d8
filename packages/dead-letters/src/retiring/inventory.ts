import { RabbitError } from 'nestjs-warren';
import {
  HelperName,
  isRetryQueueOf,
  ManagementApi,
  parseHelperName,
  settingsOf,
  type Broker,
  type QueueDefinition,
} from '../../../rabbitmq/src/internal.js';
import { isMadeAsHelper } from '../overview/helper-queues.js';
import type { ListedQueue } from '../overview/queue-summaries.js';
import { deadLetterTargets, readRoutes, type Routes } from '../overview/routes.js';

/** What belongs to a queue. */
export interface Inventory {
  /** The queue itself first, if it exists. */
  queues: Map<string, QueueDefinition>;
  exchanges: string[];
  notes: string[];
  /** Other queues whose dead letters reach no queue but this one. */
  dependants: ListedQueue[];
  vhost: { api: ManagementApi; queues: ListedQueue[]; routes: Routes };
}

/** Finds a queue's helper queues and exchanges. A name is not enough: the user's own queue may have it. */
export async function takeInventory(broker: Broker, queue: string): Promise<Inventory> {
  const api = ManagementApi.of(broker, `Retiring "${queue}"`);
  if (!api) {
    throw new RabbitError(
      'INVALID_OPTIONS',
      `Retiring "${queue}" needs the management API, which alone shows all of its helper queues and messages. ` +
        'Set the "management" option to its URL, or for the command RABBITMQ_MANAGEMENT_URL.',
    );
  }
  const [queues, routes] = [await api.list<ListedQueue>('queues'), await readRoutes(api)];
  const vhost = { api, queues, routes };
  const others = queues
    .filter((it) => it.name !== queue && !(isNamedAfter(queue, it.name) && isMadeAsHelper(it.name, it)))
    .map((other) => ({ other, targets: deadLetterTargets(routes, other) }));
  const dependants = others.flatMap(({ other, targets }) =>
    targets.length === 1 && targets[0] === queue ? other : [],
  );
  const found: Inventory = { queues: new Map(), exchanges: [], notes: [], dependants, vhost };
  for (const { name } of dependants)
    found.notes.push(`Queue "${name}" dead-letters to "${queue}" and to no other queue.`);

  // The due queue comes before its retry queues.
  const candidates = queues.filter(({ name }) => isNamedAfter(queue, name));
  for (const it of candidates.sort((a, b) => (a.name < b.name ? -1 : 1))) {
    const user = it.name !== queue && others.find(({ targets }) => targets.includes(it.name))?.other;
    if (user) found.notes.push(`Queue "${it.name}" stays, because "${user.name}" dead-letters to it.`);
    else if (it.name === queue || isHelper(it, found)) found.queues.set(it.name, it);
    else found.notes.push(`Queue "${it.name}" stays, because it is not one of this package's helper queues.`);
  }

  const due = HelperName.due(queue);
  const retries = [...found.queues.keys()].filter((name) => parseHelperName(name)?.kind === 'retry');
  const fanouts = [
    ...[queue, ...(found.queues.has(due) ? [due] : [])].map(
      (it) => [HelperName.retryExchange(it), it] as const,
    ),
    ...retries.map((it) => [it, it] as const),
  ];
  const used = new Set(others.flatMap(({ other }) => settingsOf(other, 'dead-letter-exchange')));
  found.exchanges = fanouts.flatMap(([name, target]) =>
    !used.has(name) && leadsOnlyTo(routes, name, target) ? name : [],
  );
  return found;
}

function isNamedAfter(queue: string, name: string): boolean {
  const { kind, owner } = parseHelperName(name) ?? {};
  return (
    [queue, HelperName.parking(queue), HelperName.due(queue), HelperName.crashes(queue)].includes(name) ||
    isRetryQueueOf(queue, name) ||
    (kind === 'partition' && owner === queue)
  );
}

function isHelper(definition: ListedQueue, { queues, vhost }: Inventory): boolean {
  const { name } = definition;
  const { kind, owner = '' } = parseHelperName(name) ?? {};
  const ownExchanges = [name, HelperName.retryExchange(name)];
  const isBound = vhost.routes.bindings.some(
    (it) => it.destinationType === 'queue' && it.destination === name && !ownExchanges.includes(it.exchange),
  );
  if (isBound || !isMadeAsHelper(name, definition)) return false;
  if (kind === 'retry') return parseHelperName(owner)?.kind !== 'due' || queues.has(owner);
  if (kind !== 'parking' && kind !== 'due') return true;
  // It has a listener of its own.
  if (vhost.queues.some((it) => it.name === HelperName.parking(name))) return false;
  if (kind === 'parking' || 'x-overflow' in definition.arguments) return true;
  // It is format 1's, or the user's `new Queue(name)`. It is ours if its queue has a use for it.
  const args = queues.get(owner)?.arguments ?? {};
  return 'x-max-length' in args || 'x-max-length-bytes' in args;
}

/** Whether an exchange is a plain fanout, with no binding but that to the queue `target`. */
function leadsOnlyTo(routes: Routes, name: string, target: string): boolean {
  const exchange = routes.exchange(name);
  const leadsElsewhere = routes.bindings.some((it) =>
    it.exchange === name
      ? it.destination !== target
      : it.destinationType === 'exchange' && it.destination === name,
  );
  return exchange?.type === 'fanout' && Object.keys(exchange.arguments).length === 0 && !leadsElsewhere;
}
