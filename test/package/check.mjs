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

  const context = { parent: scratch.path, broker, postgres, redis };
  const check = (checker, app, node, from, options) =>
    step(`${app.name}, ${from}, Node ${node.major}`, () =>
      checker(app, { ...context, node, source: from === 'tarball' ? tarball : gitUrl, ...options }),
    );
  const nodes = await Promise.all((all ? [20, 24] : [parseInt(process.versions.node)]).map(findNode));
  for (const node of nodes) {
    const peersAlone = all && node === nodes[0];
    await Promise.all(apps.map((app) => check(checkApp, app, node, 'tarball', { peersAlone })));
    await Promise.all(lowestApps.map((app) => check(checkLowestApp, app, node, 'tarball')));
  }
  // The git URL changes only who builds the package, so one app on each Node is enough.
  if (all) await Promise.all(nodes.map((node, index) => check(checkApp, apps[index], node, 'git URL')));
} catch (error) {
  fail('packing, or starting the servers', error);
} finally {
  await Promise.allSettled(starting.map(async (server) => (await server).stop()));
  await scratch.remove();
}
