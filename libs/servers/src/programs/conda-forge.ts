import { existsSync } from 'node:fs';
import { chmod, mkdir, realpath, rm, symlink } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { execa } from 'execa';
import { createScratchFolder } from '../process/scratch-folder.js';
import { repositoryRoot } from '../repository.js';
import { findInstalled } from './installed.js';

export interface CondaOptions {
  /** Where environments are kept; `.cache/conda` by default. */
  cache?: string;
  onProgress?: (text: string) => void;
}

/**
 * The folder of an environment that holds `spec` (`name` or `name=version`), created on first use.
 * Undefined if it would have to be created and micromamba is missing.
 */
export async function condaEnvironment(
  spec: string,
  { cache = join(repositoryRoot(), '.cache', 'conda'), onProgress }: CondaOptions = {},
): Promise<string | undefined> {
  const name = spec.replace('=', '-');
  const link = join(cache, name);
  if (existsSync(link)) return realpath(link);

  const micromamba = findInstalled('micromamba') ?? process.env.MAMBA_EXE;
  if (!micromamba) return undefined;

  onProgress?.(`Installing ${spec.replace('=', ' ')} from conda-forge (first run only)`);
  await mkdir(cache, { recursive: true });
  // An environment cannot be moved, so each process builds its own and the first to finish publishes a link.
  // That needs no lock, and an interrupted build is never seen.
  const build = await createScratchFolder(name, cache);
  try {
    await chmod(build.path, 0o755);
    const prefix = join(build.path, 'env');
    await execa(micromamba, [
      'create',
      '-qy',
      '-p',
      prefix,
      '--override-channels',
      '-c',
      'conda-forge',
      spec,
    ]);
    await publish(join(basename(build.path), 'env'), link);
    build.keep();
  } catch (error) {
    await build.remove();
    if (!existsSync(link)) throw error;
  }
  return realpath(link);
}

async function publish(target: string, link: string): Promise<void> {
  try {
    await symlink(target, link);
  } catch (error) {
    if (existsSync(link)) throw error;
    // The link is there, but the environment behind it has been deleted.
    await rm(link, { force: true });
    await symlink(target, link);
  }
}
