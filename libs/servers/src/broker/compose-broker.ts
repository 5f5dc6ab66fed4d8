import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { freePort } from '../network/ports.js';
import { afterExit } from '../process/after-exit.js';
import { repositoryRoot } from '../repository.js';
import type { Broker, BrokerNode, BrokerOptions } from './broker.js';
import { formBroker, localUrl, memoryAlarmCommand } from './cluster.js';

/** What docker/rabbitmq/enabled_plugins turns on. */
const ENABLED_PLUGINS = /^rabbitmq_((federation|shovel)(_management)?|management)$/;

/** Whether docker-compose.yml covers the options, and an engine on this machine answers. */
export async function composeCanServe(options: BrokerOptions): Promise<boolean> {
  const { nodes = 1, plugins = [], config = {}, advancedConfig, tls } = options;
  if (Object.keys(config).length > 0 || advancedConfig || tls) return false;
  if (![1, 3].includes(nodes) || !plugins.every((plugin) => ENABLED_PLUGINS.test(plugin))) return false;

  const docker = (...args: string[]) => execa('docker', args, { timeout: 10_000 });
  try {
    await docker('compose', 'version');
    // A remote engine would publish the ports on its own loopback.
    const { stdout } = await docker('context', 'inspect', '--format', '{{.Endpoints.docker.Host}}');
    if (!stdout.startsWith('unix://') || !existsSync(stdout.slice('unix://'.length))) return false;
    await docker('info');
    return true;
  } catch {
    return false;
  }
}

/** Runs the nodes of docker-compose.yml as a project of their own. */
export async function startComposeBroker({ nodes: size = 1, onProgress }: BrokerOptions): Promise<Broker> {
  const file = join(repositoryRoot(), 'docker-compose.yml');
  const project = ['compose', '--file', file, '--project-name', `warren-${randomUUID().slice(0, 8)}`];
  const env = { ...process.env };
  const compose = async (...args: string[]) =>
    (await execa('docker', [...project, ...args], { env, stdin: 'ignore' })).stdout;

  const nodes: BrokerNode[] = [];
  const services = Array.from({ length: size }, (_, i) => `rabbit-${i + 1}`);
  for (const [i, service] of services.entries()) {
    const [amqp, management] = [await freePort(), await freePort()];
    env[`RABBIT_${i + 1}_AMQP_PORT`] = `${amqp}`;
    env[`RABBIT_${i + 1}_MANAGEMENT_PORT`] = `${management}`;
    const ctl = (...args: string[]) => compose('exec', '-T', service, 'rabbitmqctl', '--quiet', ...args);
    nodes.push({
      name: `rabbit@${service}`,
      url: localUrl('amqp', amqp),
      managementUrl: localUrl('http', management),
      kill: async () => {
        await compose('kill', service);
      },
      start: async () => {
        await compose('up', '--wait', '--no-deps', '--no-recreate', service);
      },
      ctl,
      setMemoryAlarm: async (on) => {
        await ctl(...memoryAlarmCommand(on));
      },
    });
  }

  const down = ['down', '--volumes', '--timeout', '0'];
  const cancelCleanUp = afterExit(['docker', ...project, ...down], env);
  const stop = () => compose(...down).then(cancelCleanUp);
  try {
    onProgress?.('Starting RabbitMQ with Docker Compose (the first run pulls its image)');
    await compose('up', '--wait', ...services);
    return await formBroker(nodes, stop);
  } catch (error) {
    await stop();
    throw error;
  }
}
