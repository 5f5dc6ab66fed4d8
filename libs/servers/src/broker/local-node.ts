import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { execa } from 'execa';
import { freePort } from '../network/ports.js';
import { ServerProcess } from '../process/server-process.js';
import type { BrokerNode, BrokerOptions } from './broker.js';
import { localUrl, memoryAlarmCommand } from './cluster.js';
import { nodeConfig, type NodePorts } from './node-config.js';

/** What the nodes of one broker share. */
export interface LocalCluster {
  scripts: string;
  folder: string;
  env: Record<string, string>;
  members: string[];
  options: BrokerOptions;
}

/** Writes a node's files and chooses its ports. It is not started. */
export async function createLocalNode(name: string, cluster: LocalCluster): Promise<BrokerNode> {
  const { scripts, members, options } = cluster;
  const folder = join(cluster.folder, name);
  const ports: NodePorts = {
    amqp: await freePort(),
    tls: await freePort(),
    management: await freePort(),
    distribution: await freePort(),
  };
  const plugins = ['rabbitmq_management', ...(options.plugins ?? [])];
  const write = async (file: string, text: string) => {
    await writeFile(join(folder, file), text);
    return join(folder, file);
  };

  await mkdir(folder);
  // Every file is named, even an empty one, or the node would read that of the system's broker.
  const env = {
    ...cluster.env,
    RABBITMQ_CONFIG_FILE: await write('rabbitmq.conf', nodeConfig(ports, members, options)),
    RABBITMQ_ADVANCED_CONFIG_FILE: await write('advanced.config', `${options.advancedConfig ?? '[].'}\n`),
    RABBITMQ_ENABLED_PLUGINS_FILE: await write('enabled_plugins', `[${plugins.join(',')}].\n`),
    RABBITMQ_CONFIG_FILES: join(folder, 'conf.d'),
    RABBITMQ_CONF_ENV_FILE: join(folder, 'rabbitmq-env.conf'),
    RABBITMQ_MNESIA_BASE: join(folder, 'data'),
    RABBITMQ_LOG_BASE: join(folder, 'log'),
    RABBITMQ_NODENAME: name,
    RABBITMQ_DIST_PORT: `${ports.distribution}`,
  };

  const server = new ServerProcess({
    name: `RabbitMQ node ${name}`,
    file: join(scripts, 'rabbitmq-server'),
    cwd: folder,
    env: {
      ...env,
      // Makes the script exec the VM instead of forking it, so the process that we hold is the node itself.
      RABBITMQ_ALLOW_INPUT: 'true',
      // Schedulers neither spin nor stick to a core: several nodes share few cores with their clients.
      RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: '-noinput +sbwt none +sbwtdcpu none +sbwtdio none',
      RABBITMQ_SCHEDULER_BIND_TYPE: 'u',
    },
    ready: /completed with \d+ plugins|Server startup complete/,
  });

  const ctl = async (...args: string[]) => {
    const options = { env, extendEnv: false, cwd: folder, stdin: 'ignore' } as const;
    return (await execa(join(scripts, 'rabbitmqctl'), ['--quiet', ...args], options)).stdout;
  };

  return {
    name,
    url: localUrl('amqp', ports.amqp),
    tlsUrl: options.tls && localUrl('amqps', ports.tls),
    managementUrl: localUrl('http', ports.management),
    get pid() {
      return server.pid;
    },
    kill: () => server.kill(),
    start: () => server.start(),
    ctl,
    setMemoryAlarm: async (on) => {
      await ctl(...memoryAlarmCommand(on));
    },
  };
}
