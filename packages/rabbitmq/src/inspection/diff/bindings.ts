import { HelperName } from '../../support/helper-names.js';
import type { Binding } from '../../topology/binding.js';
import type { TopologyDifference } from '../../topology/difference.js';
import { describe } from '../../topology/topology.js';
import { textOf, type BrokerState } from './broker-state.js';
import type { Expectation } from './expectation.js';

/**
 * The bindings that the code does not have. A broker does not record who made a binding, so one counts as the app's
 * only if it leads to a queue that the app both declares and listens to.
 */
export function leftoverBindings(
  { topology, listenedTo }: Expectation,
  { bindings, queues }: BrokerState,
): TopologyDifference[] {
  const declared = topology.all().filter((it) => it.kind === 'binding');
  const known = new Set(declared.map(identityOf));
  const joined = new Set(declared.map(endsOf));
  const deadLetterExchanges = new Set(
    Array.from(queues.values(), (it) => it.arguments['x-dead-letter-exchange']),
  );
  return bindings.flatMap((binding): TopologyDifference[] => {
    const { exchange: source, destination } = binding;
    // The retry exchange's binding stays in use for retries from before the listener's policy was changed.
    if (source === '' || source === HelperName.retryExchange(destination)) return [];
    if (known.has(identityOf(binding))) return [];
    const owned =
      binding.destinationType === 'queue' && listenedTo.has(destination) && !!topology.queue(destination);
    // Services often share a dead-letter queue, each with a key of its own.
    if (!owned && (!joined.has(endsOf(binding)) || deadLetterExchanges.has(source))) return [];
    const terms =
      Object.keys(binding.arguments).length > 0 ? ` and ${JSON.stringify(binding.arguments)}` : '';
    const remedy = owned
      ? 'Remove it with RabbitAdmin.removeBinding(), or declare it.'
      : "It may be another service's.";
    const message = `${describe(binding)} with the key "${binding.key}"${terms} is not in the code, and still routes messages. ${remedy}`;
    return [
      { kind: 'binding', severity: owned ? 'warning' : 'info', names: [destination], binding, message },
    ];
  });
}

const endsOf = (it: Binding): string => JSON.stringify([it.exchange, it.destinationType, it.destination]);

const identityOf = (it: Binding): string => JSON.stringify([endsOf(it), it.key, textOf(it.arguments)]);
