import { once } from 'node:events';
import { mkdtemp, readdir, rm } from 'node:fs/promises';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it } from '@jest/globals';
import { execa } from 'execa';
import { until } from '#servers';
import { repositoryRoot } from '../src/repository.js';

// Redis starts fastest; a broker's nodes and its epmd are held in the same way.
const OWNER = `
  import { startRedis } from './libs/servers/src/index.ts';
  console.log((await startRedis()).url);
`;

function refuses({ hostname, port }: URL): Promise<boolean> {
  const socket = connect(Number(port), hostname);
  return once(socket, 'connect').then(
    () => !socket.destroy(),
    () => true,
  );
}

it.each(['SIGINT', 'SIGKILL'] as const)(
  'leaves no server and no data when its owner gets %s',
  async (signal) => {
    const temporary = await mkdtemp(join(tmpdir(), 'warren-test-'));
    const dataFolders = async () => (await readdir(temporary)).filter((name) => name.startsWith('warren-'));
    const owner = execa(process.execPath, ['--import', 'tsx', '--input-type=module', '--eval', OWNER], {
      cwd: repositoryRoot(),
      env: { TMPDIR: temporary },
      reject: false,
    });
    const url = new URL(String(await once(owner.stdout, 'data')));
    expect(await refuses(url)).toBe(false);
    expect(await dataFolders()).toHaveLength(1);

    owner.kill(signal);

    await until(() => refuses(url));
    await until(async () => (await dataFolders()).length === 0);
    await rm(temporary, { recursive: true });
  },
);
