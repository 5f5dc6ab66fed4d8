// Builds the package twice: Nest 12 apps are ESM, and the jest tests of Nest 11 apps need CommonJS.
import { execFile } from 'node:child_process';
import { chmodSync, writeFileSync } from 'node:fs';
import { promisify } from 'node:util';

const compile = (format) =>
  promisify(execFile)(process.execPath, [
    'node_modules/typescript/bin/tsc',
    '-p',
    `packages/tsconfig.${format}.json`,
  ]).catch((error) => {
    console.error(error.stdout || error.message);
    process.exitCode = 1;
  });

await Promise.all(['esm', 'cjs'].map(compile));
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
chmodSync('dist/esm/cli/src/main.js', 0o755);
