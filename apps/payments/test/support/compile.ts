import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { execa } from 'execa';

const MANIFEST = {
  name: 'nestjs-warren',
  type: 'module',
  exports: { '.': './packages/rabbitmq/src/index.js', './*': './packages/*/src/index.js' },
  imports: { '#contracts': './libs/contracts/src/index.js', '#service': './libs/service/src/index.js' },
};

/** Compiles a script and all that it imports. tsx would not do: Nest's injection needs tsc's decorator metadata. */
export async function compile(script: string) {
  await mkdir('.cache', { recursive: true });
  const folder = await mkdtemp(resolve('.cache/compiled-'));
  const config = {
    extends: resolve('tsconfig.json'),
    compilerOptions: { noEmit: false, noCheck: true, outDir: '.' },
    files: [resolve(script)],
    include: [],
  };
  await writeFile(join(folder, 'package.json'), JSON.stringify(MANIFEST));
  await writeFile(join(folder, 'tsconfig.json'), JSON.stringify(config));
  await execa('tsc', ['-p', folder], { preferLocal: true });
  return {
    file: join(folder, script.replace(/\.ts$/, '.js')),
    remove: () => rm(folder, { recursive: true }),
  };
}
