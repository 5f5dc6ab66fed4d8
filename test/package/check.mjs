// Checks the package of the last commit as its users get it: node test/package/check.mjs [--all]
// By default the tarball on this Node; --all adds the git URL, Node 20 and 24, and each optional peer alone.
import { symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { execa } from 'execa';
import { tsImport } from 'tsx/esm/api';
import { apps, lowestApps } from './apps.mjs';
import { checkApp, checkLowestApp } from './check-app.mjs';

const { all } = parseArgs({ options: { all: { type: 'boolean', default: false } } }).values;
const root = fileURLToPath(new URL('../..', import.meta.url));
const servers = await tsImport('../../libs/servers/src/index.ts', import.meta.url);

function fail(name, error) {
  console.error(`FAILED  ${name}\n${error.message}\n`);
  process.exitCode = 1;
}

/** Reports one check. A failure does not stop the others. */
async function step(name, work) {
  const start = performance.now();
  try {
    await work();
    console.log(`ok      ${name} (${Math.round((performance.now() - start) / 1000)} s)`);
  } catch (error) {
    fail(name, error);
  }
}

/** A clone has only what is committed, and a dist/ that nobody else rebuilds. */
async function pack(folder) {
  const clone = join(folder, 'clone');
  await execa('git', ['clone', '--quiet', root, clone]);
  await symlink(join(root, 'node_modules'), join(clone, 'node_modules'));
  const { stdout } = await execa('npm', ['pack', '--pack-destination', folder], { cwd: clone });
  return { tarball: join(folder, stdout.split('\n').at(-1)), gitUrl: `git+${pathToFileURL(clone).href}` };
}

async function findNode(major) {
  if (major === parseInt(process.versions.node)) return { major, path: process.execPath };
  const environment = await servers.condaEnvironment(`nodejs=${major}`);
  if (!environment) throw new Error(`--all needs micromamba, to fetch Node ${major}.`);
  return { major, path: join(environment, 'bin', 'node') };
}

const scratch = await servers.createScratchFolder('package');
const starting = [servers.useBroker(), servers.startPostgres(), servers.startRedis()];
try {
  const [{ tarball, gitUrl }, broker, postgres, redis] = await Promise.all([pack(scratch.path), ...starting]);
  const tool = execa({ cwd: root, preferLocal: true });
  await Promise.all([
    step('publint', () => tool('publint', ['run', tarball, '--strict'])),
    step('@arethetypeswrong/cli', () => tool('attw', [tarball])),
  ]);

  const sources = all ? { tarball, 'git URL': gitUrl } : { tarball };
  for (const major of all ? [20, 24] : [parseInt(process.versions.node)]) {
    const node = await findNode(major);
    for (const [kind, source] of Object.entries(sources)) {
      const context = { node, source, parent: scratch.path, broker, postgres, redis, peersAlone: all };
      const each = (list, check) =>
        Promise.all(
          list.map((app) => step(`${app.name}, ${kind}, Node ${major}`, () => check(app, context))),
        );
      await each(apps, checkApp);
      if (source === tarball) await each(lowestApps, checkLowestApp);
    }
  }
} catch (error) {
  fail('packing, or starting the servers', error);
} finally {
  await Promise.allSettled(starting.map(async (server) => (await server).stop()));
  await scratch.remove();
}
