import { CustomExchange, identityOf, type Binding, type Exchange, type RoutingTable } from 'nestjs-warren';
import { assertModelled } from './modelled.js';
import { assertEquivalent, notFound, notModelled, refusal, resource } from './refusals.js';

const BUILT_IN = { direct: 'direct', topic: 'topic', fanout: 'fanout', headers: 'headers', match: 'headers' };

const settingsOf = (it: Exchange): Record<string, unknown> => ({
  type: it.type,
  durable: it.durable,
  auto_delete: it.autoDelete,
  internal: it.internal,
  ...it.arguments,
});

/** The exchanges of a broker, and the bindings that lead from them. */
export class Exchanges implements RoutingTable {
  private readonly byName = new Map<string, { exchange: Exchange; bindings: Map<string, Binding> }>();

  constructor() {
    for (const [name, type] of Object.entries(BUILT_IN))
      this.declare(new CustomExchange(`amq.${name}`, type));
  }

  exchange(name: string): Exchange | undefined {
    return this.byName.get(name)?.exchange;
  }

  bindingsFrom(exchange: string): Iterable<Binding> {
    return this.byName.get(exchange)?.bindings.values() ?? [];
  }

  require(name: string): Exchange {
    const exchange = this.exchange(name);
    if (exchange) return exchange;
    throw name.startsWith('amq.rabbitmq.')
      ? notModelled(`the exchange "${name}"`)
      : notFound('exchange', name);
  }

  declare(exchange: Exchange): void {
    assertModelled(exchange);
    const current = this.exchange(exchange.name);
    if (current) assertEquivalent('exchange', exchange.name, settingsOf(exchange), settingsOf(current));
    else this.byName.set(exchange.name, { exchange, bindings: new Map() });
  }

  delete(name: string): void {
    if (name.startsWith('amq.'))
      throw refusal(403, `deletion of system ${resource('exchange', name)} not allowed`);
    this.byName.delete(name);
    this.unbindAll('exchange', name);
  }

  bind(binding: Binding): void {
    this.require(binding.exchange);
    if (binding.destinationType === 'exchange') this.require(binding.destination);
    this.byName.get(binding.exchange)?.bindings.set(identityOf(binding), binding);
  }

  unbind(binding: Binding): void {
    const source = this.byName.get(binding.exchange);
    if (!source?.bindings.delete(identityOf(binding))) return;
    if (source.exchange.autoDelete && source.bindings.size === 0) this.delete(binding.exchange);
  }

  unbindAll(destinationType: Binding['destinationType'], destination: string): void {
    for (const { bindings } of this.byName.values()) {
      for (const it of bindings.values()) {
        if (it.destinationType === destinationType && it.destination === destination) this.unbind(it);
      }
    }
  }
}
