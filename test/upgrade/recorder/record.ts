// Records what a release stores: npx tsx test/upgrade/recorder/record.ts <commit> test/upgrade/format-<n>.json
// Record a format once. Its fixture stands for users' data, and never changes.
import assert from 'node:assert/strict';
import { cp, rm, symlink, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { execa } from 'execa';
import { format, resolveConfig } from 'prettier';
import { createScratchFolder, ManagementClient, startBroker, startPostgres, startRedis } from '#servers';
import { stringifyFixture } from '../support/fixture.js';
import { dumpBroker, dumpPostgres, dumpRedis } from './dump.js';

const [commit, target] = process.argv.slice(2);
assert(commit && target, 'Give a commit and the path of the fixture.');

const release = await createScratchFolder('release');
const inRelease = execa({ cwd: release.path, stdout: 'inherit', stderr: 'inherit' });
await execa`git archive ${commit}`.pipe`tar -x -C ${release.path}`;
await symlink(resolve('node_modules'), join(release.path, 'node_modules'));
await cp('test/upgrade', join(release.path, 'test/upgrade'), { recursive: true });
await inRelease`npm run build`;
// Without its paths, "nestjs-warren" is the release's own build.
await rm(join(release.path, 'tsconfig.json'));

const [broker, postgres, redis] = await Promise.all([startBroker(), startPostgres(), startRedis()]);
try {
  const url = broker.urls[0]!;
  const run = await inRelease({
    reject: false,
  })`node --import tsx test/upgrade/recorder/work.ts ${url} ${postgres.url} ${redis.url}`;
  assert.equal(run.signal, 'SIGKILL', 'The program did not get as far as its crash.');

  const json = stringifyFixture({
    commit,
    ...(await dumpBroker(url, new ManagementClient(broker.managementUrl))),
    postgres: await dumpPostgres(postgres.url),
    redis: await dumpRedis(redis.url),
  });
  await writeFile(target, await format(json, { ...(await resolveConfig(target)), parser: 'json' }));
} finally {
  await Promise.all([broker.stop(), postgres.stop(), redis.stop(), release.remove()]);
}
