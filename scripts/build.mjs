// Builds the package twice: Nest 12 apps are ESM, and the jest tests of Nest 11 apps need CommonJS.
import { execFile } from 'node:child_process';
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, sep } from 'node:path';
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

/** tsc leaves the output of a file that was moved or deleted, and npm would pack it. */
function removeStale(format) {
  for (const file of readdirSync(join('dist', format), { recursive: true })) {
    const source = file.replace(/\.(js|d\.ts)$/, '.ts');
    if (source !== file && !existsSync(join('packages', source))) rmSync(join('dist', format, file));
  }
}

await Promise.all(['esm', 'cjs'].map((format) => compile(format).then(() => removeStale(format))));
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
// That file hides the package's own name from the add-ons below it, unless the package is in node_modules.
for (const file of readdirSync('dist/cjs', { recursive: true }).filter((path) => path.endsWith('.js'))) {
  const core = `${'../'.repeat(file.split(sep).length - 1)}rabbitmq/src/index.js`;
  const path = join('dist/cjs', file);
  writeFileSync(
    path,
    readFileSync(path, 'utf8').replaceAll('require("nestjs-warren")', `require("${core}")`),
  );
}
chmodSync('dist/esm/cli/src/main.js', 0o755);
