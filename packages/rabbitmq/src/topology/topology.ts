import { isDeepStrictEqual } from 'node:util';
import { invalidOptions, RabbitError } from '../support/errors.js';
import type { Binding } from './binding.js';
import type { Declarable } from './declarable.js';
import type { Exchange } from './exchange.js';
import type { Queue } from './queue.js';
import type { RoutingTable } from './routing.js';
import { faultOf } from './rules.js';

export function describe(it: Declarable): string {
  if (it.kind === 'binding') return `The binding of "${it.destination}" to "${it.exchange}"`;
  const noun = it.kind === 'managed' ? it.type : it.kind;
  return `${noun.charAt(0).toUpperCase()}${noun.slice(1)} "${it.name}"`;
}

/** Equal for two definitions of one thing. */
export function identityOf(it: Declarable): string {
  if (it.kind !== 'binding') return `${it.kind === 'managed' ? it.type : it.kind}:${it.name}`;
  const args = Object.entries(it.arguments).sort(([a], [b]) => (a < b ? -1 : 1));
  return JSON.stringify([it.exchange, it.destinationType, it.destination, it.key, args]);
}

/** Each value with those that it holds, which come first. */
export function withParts(declarables: readonly Declarable[]): Declarable[] {
  return declarables.flatMap((it) => [...withParts(it.parts), it]);
}

/** What an app declares on one connection, and where it says so. */
export class Topology implements RoutingTable {
  private readonly entries = new Map<string, { declarable: Declarable; origin: string }>();
  private readonly bindingsBySource = new Map<string, Set<Binding>>();

  /** Refuses a definition that is unsound, or that differs from an earlier one of the same name. */
  check(declarable: Declarable, origin: string): void {
    const fault = faultOf(declarable);
    if (fault) throw invalidOptions(`${describe(declarable)}, declared by ${origin}, ${fault}`);
    const earlier = this.entries.get(identityOf(declarable));
    if (!earlier || isDeepStrictEqual(definitionOf(earlier.declarable), definitionOf(declarable))) return;
    throw new RabbitError(
      'TOPOLOGY_MISMATCH',
      `${describe(declarable)} is defined in one way by ${earlier.origin} and in another by ${origin}. ` +
        'Share one value, or refer to it by its name in one of them.',
    );
  }

  add(declarables: readonly Declarable[], origin: string): void {
    for (const declarable of withParts(declarables)) {
      this.check(declarable, origin);
      const earlier = this.entries.get(identityOf(declarable));
      if (earlier && !statesMore(declarable, earlier.declarable)) continue;
      this.entries.set(identityOf(declarable), { declarable, origin });
      if (declarable.kind !== 'binding') continue;
      const siblings = this.bindingsBySource.get(declarable.exchange) ?? new Set();
      this.bindingsBySource.set(declarable.exchange, siblings.add(declarable));
    }
  }

  /** Forgets a queue or an exchange with its bindings, as the broker does when it deletes one. */
  remove(kind: 'queue' | 'exchange', name: string): void {
    this.entries.delete(`${kind}:${name}`);
    const bindings = [
      ...this.bindingsTo(kind, name),
      ...(kind === 'exchange' ? this.bindingsFrom(name) : []),
    ];
    for (const binding of bindings) this.removeBinding(binding);
  }

  removeBinding(binding: Binding): void {
    const known = this.entries.get(identityOf(binding))?.declarable as Binding;
    this.entries.delete(identityOf(binding));
    this.bindingsBySource.get(binding.exchange)?.delete(known);
  }

  all(): Declarable[] {
    return Array.from(this.entries.values(), ({ declarable }) => declarable);
  }

  originOf(declarable: Declarable): string | undefined {
    return this.entries.get(identityOf(declarable))?.origin;
  }

  queue(name: string): Queue | undefined {
    return this.entries.get(`queue:${name}`)?.declarable as Queue | undefined;
  }

  exchange(name: string): Exchange | undefined {
    return this.entries.get(`exchange:${name}`)?.declarable as Exchange | undefined;
  }

  bindingsFrom(exchange: string): Iterable<Binding> {
    return this.bindingsBySource.get(exchange) ?? [];
  }

  /** A queue and all that leads to it: what must be declared again if it was deleted. */
  leadingTo(queue: string): Declarable[] {
    const bindings = new Set(this.bindingsTo('queue', queue));
    const exchanges = new Set<string>();
    // An auto-delete exchange went with its last binding, and took those that led to it along.
    for (const { exchange } of bindings) {
      exchanges.add(exchange);
      if (this.exchange(exchange)?.autoDelete)
        this.bindingsTo('exchange', exchange).forEach((it) => bindings.add(it));
    }
    const values = [this.queue(queue), ...Array.from(exchanges, (name) => this.exchange(name))];
    return [...values.filter((it) => it !== undefined), ...bindings];
  }

  private bindingsTo(type: 'queue' | 'exchange', name: string): Binding[] {
    return this.all().filter(
      (it): it is Binding => it.kind === 'binding' && it.destinationType === type && it.destination === name,
    );
  }
}

/** Of two equal queues, one may state an argument that the other has by default. The broker's must then match it. */
function statesMore(one: Declarable, other: Declarable): boolean {
  return one.kind === 'queue' && other.kind === 'queue' && one.unstated.length < other.unstated.length;
}

/** What is sent to the broker. Without its class, so that a builder's value equals a constructor's. */
function definitionOf(declarable: Declarable): object {
  return Object.fromEntries(
    Object.entries(declarable).filter(([key]) => key !== 'parts' && key !== 'unstated'),
  );
}
