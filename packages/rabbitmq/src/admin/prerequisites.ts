import type { AddressedMessage } from '../message/message.js';
import type { Declarable } from '../topology/declarable.js';
import { routeMessage, type RoutingTable } from '../topology/routing.js';

/**
 * Calls `declare` for each value once the values that it needs have been tried: a binding's two ends, and where a
 * queue dead-letters to. So one that the broker does not answer holds up only those that need it.
 */
export function inDependencyOrder(
  declarables: readonly Declarable[],
  declare: (it: Declarable) => Promise<void>,
): Promise<void>[] {
  const sources = new Set(
    declarables.flatMap((it) => (it.kind === 'queue' && it.deadLetterExchange !== undefined ? it.name : [])),
  );
  const begun = new Map<string, Promise<void>[]>();
  const all: Promise<void>[] = [];
  // A value waits only for those that began before it, so a cycle cannot wait for itself.
  for (const it of declarables.toSorted((a, b) => rankOf(a, sources) - rankOf(b, sources))) {
    const needed = it.kind === 'managed' ? all : needsOf(it).flatMap((name) => begun.get(name) ?? []);
    const declared = Promise.allSettled(needed).then(() => declare(it));
    const name = it.kind === 'binding' ? `routes ${it.exchange}` : `${it.kind} ${it.name}`;
    if (!begun.get(name)?.push(declared)) begun.set(name, [declared]);
    all.push(declared);
  }
  return all;
}

/** Exchanges; queues and their bindings; then `sources`, the queues that dead-letter, and theirs; then the rest. */
function rankOf(it: Declarable, sources: Set<string>): number {
  if (it.kind === 'exchange') return 0;
  if (it.kind === 'managed') return 5;
  if (it.kind === 'queue') return sources.has(it.name) ? 3 : 1;
  return sources.has(it.destination) ? 4 : 2;
}

function needsOf(it: Declarable): string[] {
  if (it.kind === 'binding') return [`exchange ${it.exchange}`, `${it.destinationType} ${it.destination}`];
  if (it.kind !== 'queue' || it.deadLetterExchange === undefined) return [];
  if (it.deadLetterExchange === '') return [`queue ${it.deadLetterRoutingKey}`];
  return [`exchange ${it.deadLetterExchange}`, `routes ${it.deadLetterExchange}`];
}

/** Whether any of `declarables` lies on the way of a message to its queues. */
export function routeNeedsAny(
  table: RoutingTable,
  { exchange, routingKey, properties: { headers } }: AddressedMessage,
  declarables: Iterable<Declarable>,
): boolean {
  const passed = new Set<string>();
  const watched: RoutingTable = {
    exchange: (name) => table.exchange(name),
    bindingsFrom: (name) => (passed.add(name), table.bindingsFrom(name)),
  };
  const keys = [routingKey, headers?.CC ?? [], headers?.BCC ?? []].flat().map(String);
  const queues = new Set(keys.flatMap((key) => [...routeMessage(watched, exchange, key, headers)]));
  return Array.from(declarables).some((it) => {
    if (it.kind !== 'binding') return (it.kind === 'queue' ? queues : passed).has(it.name);
    return passed.has(it.exchange) && (it.destinationType === 'queue' ? queues : passed).has(it.destination);
  });
}
