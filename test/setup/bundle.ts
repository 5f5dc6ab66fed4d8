import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll } from '@jest/globals';
import { build } from 'esbuild';

/**
 * Gives the path of a script as one file, which starts several times faster than under tsx.
 * As under tsx, it has no decorator metadata.
 */
export function useBundle(script: string): string {
  const folder = mkdtempSync(join(tmpdir(), 'bundle-'));
  const outfile = join(folder, 'program.mjs');
  beforeAll(() =>
    build({
      entryPoints: [script],
      outfile,
      bundle: true,
      platform: 'node',
      format: 'esm',
      // Optional, and slow to load.
      external: [
        '@nestjs/microservices',
        '@nestjs/platform-express',
        '@nestjs/websockets',
        'class-validator',
      ],
      banner: { js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url);" },
    }),
  );
  afterAll(() => rmSync(folder, { recursive: true }));
  return outfile;
}
