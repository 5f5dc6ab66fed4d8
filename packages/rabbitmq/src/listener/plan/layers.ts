import { invalidOptions } from '../../support/errors.js';
import { parseOptions } from '../../support/option-schemas.js';
import { Binding } from '../../topology/binding.js';
import {
  assertAllSet,
  nameOf,
  valuesAmong,
  withoutUndefined,
  type Declarable,
} from '../../topology/declarable.js';
import { nameFault } from '../../topology/rules.js';
import {
  listenerSchema,
  type ContainerOptions,
  type ListenerOptions,
  type ListenerOverride,
} from '../../broker/options/listener-options.js';
import { assertContractIsSet, contractBindings } from './contract-bindings.js';

interface ListenerLayers {
  listenerDefaults: ContainerOptions;
  containerFactories: Record<string, ContainerOptions>;
  listenerOverrides: Record<string, ListenerOverride>;
}

/** A listener on one of its queues, with its options laid over each other. */
export interface LayeredListener {
  id: string;
  /** The id that was given, which names all the queues of a listener that has several. */
  group?: string;
  queue: string;
  declarables: Declarable[];
  bindings: Binding[];
  /** All four layers. */
  options: ListenerOptions;
  /** Without `listenerDefaults`. */
  withFactory: ListenerOptions;
  /** Without the container factory either: what was said of this very listener. */
  own: ListenerOptions;
  /** What its code says, without any override. */
  decorator: ListenerOptions;
  /** Whether `retry` was set on this very listener, or beside `ordered`. */
  retryMayBreakOrder: boolean;
}

/** A later layer replaces an option, but adds to the advice. */
function merge(...layers: (ListenerOptions | undefined)[]): ListenerOptions {
  const merged = Object.assign({}, ...layers.map((it) => withoutUndefined(it ?? {}))) as ListenerOptions;
  return { ...merged, adviceChain: [...new Set(layers.flatMap((it) => it?.adviceChain ?? []))] };
}

/** Later wins: defaults, factory, decorator, override. `origin` is the handler's name. */
export function layerListener(
  given: ListenerOptions,
  origin: string,
  layers: ListenerLayers,
): LayeredListener[] {
  const decorator = parseOptions(listenerSchema, given, `The listener ${origin}`);
  assertContractIsSet(decorator, origin);
  const { id: group, containerFactory: factoryName } = decorator;
  const overrides = new Map(Object.entries(layers.listenerOverrides));
  const factory = new Map(Object.entries(layers.containerFactories)).get(factoryName as string);
  if (factoryName !== undefined && !factory) {
    throw invalidOptions(
      `${origin} names the container factory "${factoryName}", which is not in containerFactories.`,
    );
  }

  const shared = merge(decorator, overrides.get(group as string));
  const names = queueNames(shared);
  if (names.length === 0)
    throw invalidOptions(
      `${origin} has no queue to listen to. Give it "queues" or "bindings". Is a setting unset?`,
    );
  return names.map((queue) => {
    const fault = nameFault(queue);
    if (fault) throw invalidOptions(`A queue of ${origin} ${fault}`);
    const id = group !== undefined && names.length === 1 ? group : `${group ?? origin}:${queue}`;
    const override = id === group ? undefined : overrides.get(id);
    if (override?.queues ?? override?.bindings) {
      throw invalidOptions(
        `listenerOverrides cannot move "${id}" to another queue. Give the listener an id of its own.`,
      );
    }
    const own = merge(shared, override);
    const stated = bindingsOf(own, queue);
    const bindings = [...stated, ...contractBindings(own, queue, stated)];
    const values = valuesAmong(...[own.queues ?? []].flat().filter((it) => nameOf(it) === queue));
    const withFactory = merge(factory, own);
    const options = merge(layers.listenerDefaults, withFactory);
    const retrySource = [own, factory, layers.listenerDefaults].find((it) => it?.retry !== undefined);
    return {
      id,
      group,
      queue,
      bindings,
      declarables: [...values, ...bindings],
      options,
      withFactory,
      own,
      decorator,
      retryMayBreakOrder: retrySource === own || !!retrySource?.ordered,
    };
  });
}

function queueNames({ queues = [], bindings = [] }: ListenerOptions): string[] {
  return [...new Set([...[queues].flat(), ...[bindings].flat().map(({ queue }) => queue)].map(nameOf))];
}

function bindingsOf({ bindings = [] }: ListenerOptions, queue: string): Binding[] {
  return [bindings]
    .flat()
    .filter((binding) => nameOf(binding.queue) === queue)
    .flatMap((binding) => {
      const { exchange, key } = binding;
      if ('key' in binding) assertAllSet(`The binding of "${queue}"`, { key });
      if (key?.length === 0 && typeof key !== 'string')
        throw invalidOptions(`The binding of "${queue}" has an empty list of keys.`);
      if (key === undefined && typeof exchange === 'object' && /^(direct|topic)$/.test(exchange.type)) {
        throw invalidOptions(
          `The binding of "${queue}" to the ${exchange.type} exchange "${exchange.name}" needs a key.`,
        );
      }
      return [key ?? ''].flat().map((one) => new Binding({ ...binding, key: one }));
    });
}
