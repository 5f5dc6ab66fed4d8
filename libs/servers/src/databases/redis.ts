import { join } from 'node:path';
import { LOOPBACK } from '../network/ports.js';
import { createScratchFolder } from '../process/scratch-folder.js';
import { condaEnvironment } from '../programs/conda-forge.js';
import { findInstalled } from '../programs/installed.js';
import { missingProgram } from '../programs/missing-program.js';
import { startDatabase, type DatabaseServer } from './database-server.js';

async function findRedis(): Promise<string> {
  const installed = findInstalled('redis-server');
  if (installed) return installed;
  const environment = await condaEnvironment('redis-server');
  if (!environment) throw missingProgram('Redis', { apt: 'redis-server', dnf: 'redis', brew: 'redis' });
  return join(environment, 'bin', 'redis-server');
}

/** Starts a private Redis. What it has acknowledged survives `kill()`. */
export async function startRedis(): Promise<DatabaseServer> {
  const file = await findRedis();
  const folder = await createScratchFolder('redis');
  return startDatabase(folder, {
    url: (port) => `redis://${LOOPBACK}:${port}`,
    command: (port) => ({
      name: 'Redis',
      file,
      args: ['--bind', LOOPBACK, '--port', `${port}`, '--appendonly', 'yes', '--appendfsync', 'no'],
      cwd: folder.path,
      ready: /ready to accept connections/i,
    }),
  });
}
