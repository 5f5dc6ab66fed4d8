import type { TopologyDifference } from '../../topology/difference.js';
import type { Exchange } from '../../topology/exchange.js';
import type { Queue } from '../../topology/queue.js';
import { describe } from '../../topology/topology.js';
import { describeDifference, NAME_ONLY_REFERS } from '../../admin/refusals.js';
import { textOf, type BrokerState, type FoundExchange, type FoundQueue } from './broker-state.js';
import type { Expectation } from './expectation.js';

/** What the broker compares at a declaration. It lets any other argument differ. */
const COMPARED = {
  exchange: /^(type|durable|auto_delete|internal|alternate-exchange)$/,
  queue:
    /^(durable|auto_delete|x-(expires|message-ttl|overflow|single-active-consumer|max-length(-bytes)?|dead-letter-(exchange|routing-key)|queue-(type|leader-locator)))$/,
  quorum: /^x-(delivery-limit|dead-letter-strategy|quorum-initial-group-size|max-in-memory-(length|bytes))$/,
  classic: /^x-(max-priority|queue-(mode|version|master-locator))$/,
};

function mustMatch(it: Queue | Exchange, argument: string): boolean {
  if (it.kind === 'exchange') return COMPARED.exchange.test(argument);
  return (
    !it.unstated.includes(argument) && (COMPARED.queue.test(argument) || COMPARED[it.type].test(argument))
  );
}

/** The queues and exchanges that exist in another form than the app declares. */
export function otherArguments({ topology }: Expectation, state: BrokerState): TopologyDifference[] {
  return topology.all().flatMap((it) => {
    if (it.kind !== 'queue' && it.kind !== 'exchange') return [];
    const found = (it.kind === 'queue' ? state.queues : state.exchanges).get(it.name);
    return found ? compare(it, found, topology.originOf(it) as string) : [];
  });
}

function compare(
  it: Queue | Exchange,
  found: FoundQueue | FoundExchange,
  origin: string,
): TopologyDifference[] {
  const type = it.kind === 'queue' ? 'x-queue-type' : 'type';
  const ours: Record<string, unknown> = {
    ...it.arguments,
    [type]: it.type,
    durable: it.durable,
    auto_delete: it.autoDelete,
    internal: it.kind === 'exchange' && it.internal,
  };
  const theirs: Record<string, unknown> = {
    ...found.arguments,
    [type]: found.type,
    // The broker makes an exclusive queue transient, whatever was declared.
    durable: it.kind === 'queue' && it.exclusive ? it.durable : found.durable,
    auto_delete: found.auto_delete,
    internal: it.kind === 'exchange' && (found as FoundExchange).internal,
  };
  return Object.keys({ ...theirs, ...ours }).flatMap((argument): TopologyDifference[] => {
    const [wanted, current] = [textOf(ours[argument]), textOf(theirs[argument])];
    if (wanted === current) return [];
    const refused = mustMatch(it, argument);
    const finding = refused
      ? describeDifference({ of: it.kind, argument, wanted, current }, origin)
      : `exists with ${argument} = ${current} in place of ${wanted}, and is used as it is.`;
    const severity = refused ? 'error' : 'info';
    return [{ kind: 'arguments', severity, names: [it.name], message: `${describe(it)} ${finding}` }];
  });
}

/** What the app needs, but neither finds nor will declare. */
export function missingParts(
  { topology, declare, listenedTo }: Expectation,
  { queues, exchanges, bindings }: BrokerState,
): TopologyDifference[] {
  const needed = { queue: new Set(listenedTo), exchange: new Set<string>() };
  for (const it of topology.all()) {
    if (it.kind === 'binding') {
      needed.exchange.add(it.exchange);
      needed[it.destinationType].add(it.destination);
    } else if (it.kind !== 'managed') needed[it.kind].add(it.name);
  }
  // A listing can skip an item that moves up a page, so the bindings are checked too.
  const exists = (kind: 'queue' | 'exchange', name: string): boolean =>
    (kind === 'queue' ? queues : exchanges).has(name) ||
    bindings.some((it) =>
      kind === 'queue' ? it.exchange === '' && it.destination === name : it.exchange === name,
    );
  const remedy = declare
    ? NAME_ONLY_REFERS
    : 'The option "declare" is false, so somebody else must create it.';
  return (['queue', 'exchange'] as const).flatMap((kind) =>
    [...needed[kind]]
      .filter((name) => !(declare && topology[kind](name)) && !exists(kind, name))
      .map((name) => ({
        kind: 'missing',
        severity: 'error',
        names: [name],
        message: `The broker has no ${kind} "${name}". ${remedy}`,
      })),
  );
}
