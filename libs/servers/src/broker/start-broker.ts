import { retryOnPortClash } from '../network/ports.js';
import { missingProgram } from '../programs/missing-program.js';
import type { Broker, BrokerOptions } from './broker.js';
import { composeCanServe, startComposeBroker } from './compose-broker.js';
import { condaRabbit, installedRabbit, type Installation } from './installation.js';
import { startLocalBroker } from './local-broker.js';

const DEFAULT_VERSION = '4.2.5';

/**
 * Starts a private broker on free loopback ports, from an installed RabbitMQ, else Docker Compose, else conda-forge.
 * `RABBITMQ_VERSION` picks that version from conda-forge instead.
 */
export async function startBroker(options: BrokerOptions = {}): Promise<Broker> {
  const { nodes = 1, onProgress } = options;
  if (!Number.isInteger(nodes) || nodes < 1) throw new RangeError(`A broker cannot have ${nodes} nodes.`);
  const startFrom = (installation: Installation) =>
    retryOnPortClash(() => startLocalBroker(installation, options));

  const version = process.env.RABBITMQ_VERSION;
  if (!version) {
    const installed = installedRabbit();
    if (installed) return startFrom(installed);
    if (await composeCanServe(options)) return retryOnPortClash(() => startComposeBroker(options));
  }

  const fetched = await condaRabbit(version || DEFAULT_VERSION, onProgress);
  if (fetched) return startFrom(fetched);
  throw version
    ? new Error(
        `RABBITMQ_VERSION=${version} needs micromamba on the PATH. Install it, or unset the variable.`,
      )
    : missingProgram('RabbitMQ', { apt: 'rabbitmq-server', dnf: 'rabbitmq-server', brew: 'rabbitmq' });
}
