import { randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { freePort, LOOPBACK } from '../network/ports.js';
import { createScratchFolder } from '../process/scratch-folder.js';
import { ServerProcess } from '../process/server-process.js';
import type { Broker, BrokerNode, BrokerOptions } from './broker.js';
import { formBroker } from './cluster.js';
import type { Installation } from './installation.js';
import { createLocalNode } from './local-node.js';

/** Runs a broker as child processes, with a cookie, an epmd and a data folder of its own. */
export async function startLocalBroker(installation: Installation, options: BrokerOptions): Promise<Broker> {
  const { nodes: size = 1, onProgress } = options;
  const folder = await createScratchFolder('rabbitmq');
  const env = {
    PATH: installation.path,
    HOME: folder.path,
    LANG: 'C.UTF-8',
    ERL_EPMD_ADDRESS: LOOPBACK,
    ERL_EPMD_PORT: `${await freePort()}`,
    // Also reaches rabbitmqctl and the short-lived VMs of a boot, which would each leave an epmd daemon behind.
    ERL_AFLAGS: '-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}',
    ERL_CRASH_DUMP_SECONDS: '0',
    // By default all rabbitmqctl runs on a machine compete for eleven ports.
    RABBITMQ_CTL_DIST_PORT_MIN: '0',
    RABBITMQ_CTL_DIST_PORT_MAX: '0',
  };
  // Only its debug output says when it listens.
  const epmd = new ServerProcess({
    name: 'epmd',
    file: 'epmd',
    args: ['-d', '-d'],
    env,
    ready: /entering the main/,
  });
  const nodes: BrokerNode[] = [];
  const stop = async () => {
    await Promise.all([...nodes, epmd].map((server) => server.kill()));
    await folder.remove();
  };

  try {
    await writeFile(join(folder.path, '.erlang.cookie'), randomUUID(), { mode: 0o400 });
    await epmd.start();

    const members = Array.from({ length: size }, (_, i) => `rabbit-${i + 1}@localhost`);
    const cluster = { scripts: installation.scripts, folder: folder.path, env, members, options };
    for (const name of members) nodes.push(await createLocalNode(name, cluster));

    onProgress?.(size === 1 ? 'Starting RabbitMQ' : `Starting ${size} RabbitMQ nodes`);
    await Promise.all(nodes.map((node) => node.start().then(() => onProgress?.(`${node.name} is up`))));
    return await formBroker(nodes, stop);
  } catch (error) {
    await stop();
    throw error;
  }
}
