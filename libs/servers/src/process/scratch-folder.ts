import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterExit } from './after-exit.js';

/** A new folder that does not outlive this process, unless it is kept. */
export interface ScratchFolder {
  readonly path: string;
  remove(): Promise<void>;
  keep(): void;
}

export async function createScratchFolder(name: string, parent = tmpdir()): Promise<ScratchFolder> {
  const path = await mkdtemp(join(parent, `warren-${name}-`));
  const keep = afterExit(['rm', '-rf', path]);
  return {
    path,
    keep,
    async remove() {
      await rm(path, { recursive: true, force: true, maxRetries: 5 });
      keep();
    },
  };
}
