import { isDeepStrictEqual } from 'node:util';
import type { Broker } from '../broker/broker.js';
import type { ListenerContainer } from '../listener/container.js';
import type { Containers } from '../listener/containers.js';
import { invalidOptions, messageOf } from '../support/errors.js';
import { Log } from '../support/log.js';
import { printable } from '../support/text.js';
import { pauseInBackground } from '../support/time.js';
import type { TopologyDifference } from '../topology/difference.js';
import { leftoverBindings } from './diff/bindings.js';
import { readBrokerState } from './diff/broker-state.js';
import { missingParts, otherArguments } from './diff/definitions.js';
import { expectationOf } from './diff/expectation.js';
import { otherPartitionCounts } from './diff/partition-counts.js';
import { harmfulPolicies } from './diff/policies.js';

const INTERVAL = 300_000;
/** Health should recover soon after the policy has been fixed. */
const INTERVAL_WHILE_DEGRADED = 30_000;
const SEVERITIES = ['error', 'warning', 'info'];

const degrades = ({ kind, severity }: TopologyDifference): boolean =>
  kind === 'policy' && severity === 'error';

/** Compares an app with its brokers, by the management API alone, and remembers what it found last. */
export class TopologyDiff {
  private readonly latest = new Map<Broker, TopologyDifference[]>();

  constructor(private readonly containers: Containers) {}

  /** One line for each setting of a policy that can lose messages. */
  get harmfulPolicies(): string[] {
    return [...this.latest.values()].flatMap((all) => all.filter(degrades).map(({ message }) => message));
  }

  async compare(broker: Broker): Promise<TopologyDifference[]> {
    if (!broker.management) {
      throw invalidOptions(
        'RabbitAdmin.diff() needs a broker with the management API. Set the "management" option to its URL.',
      );
    }
    const state = await readBrokerState(broker.management, broker.closing);
    const listeners = this.listenersOn(broker);
    const expected = expectationOf(broker, listeners, state);
    const differences = [otherArguments, missingParts, harmfulPolicies, leftoverBindings]
      .flatMap((find) => find(expected, state))
      .concat(otherPartitionCounts(listeners, state))
      .map((it) => ({ ...it, message: printable(it.message) }))
      .sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity));
    if (!isDeepStrictEqual(differences, this.latest.get(broker))) {
      this.latest.set(broker, [...differences]);
      broker.events.emit('diff', { connection: broker.options.name, differences: [...differences] });
    }
    return differences;
  }

  /** Compares now and then for as long as the app runs, and logs what is new. Never rejects. */
  async watch(broker: Broker): Promise<void> {
    const { closing } = broker;
    let logged: string[] = [];
    let failing = false;
    while (broker.management) {
      await broker.changes.until(() => broker.canConsume, closing);
      if (closing.aborted) return;
      try {
        // An app with no queue of its own, such as the `warren` command, need not make the broker list them all.
        const hasQueues = broker.topology.all().length + this.listenersOn(broker).length > 0;
        const differences = hasQueues ? await this.compare(broker) : [];
        const lines = differences.filter(({ severity }) => severity !== 'info').map(({ message }) => message);
        // A log for each line: a shared one limits its rate.
        for (const line of lines) if (!logged.includes(line)) new Log().write('warn', line);
        [logged, failing] = [lines, false];
      } catch (error) {
        if (!failing && !closing.aborted) broker.log.write('log', messageOf(error));
        failing = true;
      }
      const degraded = this.latest.get(broker)?.some(degrades);
      await pauseInBackground(degraded ? INTERVAL_WHILE_DEGRADED : INTERVAL, closing);
    }
  }

  private listenersOn(broker: Broker): ListenerContainer[] {
    return this.containers.all().filter((it) => it.broker === broker);
  }
}
