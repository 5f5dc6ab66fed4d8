import { existsSync, realpathSync } from 'node:fs';
import { delimiter, join } from 'node:path';

/** The real path of an installed program: on the PATH, else in one of `otherFolders`. */
export function findInstalled(program: string, otherFolders: string[] = []): string | undefined {
  const folders = [...(process.env.PATH ?? '').split(delimiter).filter(Boolean), ...otherFolders];
  const path = folders.map((folder) => join(folder, program)).find((candidate) => existsSync(candidate));
  return path && realpathSync(path);
}
