import { existsSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { condaEnvironment } from '../programs/conda-forge.js';
import { findInstalled } from '../programs/installed.js';

/** A RabbitMQ on this machine. */
export interface Installation {
  /** The folder of rabbitmq-server and rabbitmqctl. */
  scripts: string;
  /** A PATH on which its Erlang is found. */
  path: string;
}

// On Linux the commands on the PATH are wrappers that switch to the system broker's user and data.
const UNWRAPPED_SCRIPTS = '/usr/lib/rabbitmq/bin';

export function installedRabbit(): Installation | undefined {
  const server = findInstalled('rabbitmq-server', [UNWRAPPED_SCRIPTS]);
  if (!server) return undefined;
  const wrapped = !existsSync(join(dirname(server), 'rabbitmq-env')) && existsSync(UNWRAPPED_SCRIPTS);
  return { scripts: wrapped ? UNWRAPPED_SCRIPTS : dirname(server), path: process.env.PATH ?? '' };
}

export async function condaRabbit(
  version: string,
  onProgress?: (text: string) => void,
): Promise<Installation | undefined> {
  if (!/^\d+(\.\d+)*$/.test(version))
    throw new Error(`"${version}" is not a RabbitMQ version such as 3.13.7.`);
  const environment = await condaEnvironment(`rabbitmq-server=${version}`, { onProgress });
  if (!environment) return undefined;
  return {
    scripts: join(environment, 'lib', 'rabbitmq', 'sbin'),
    path: [join(environment, 'bin'), process.env.PATH].join(delimiter),
  };
}
