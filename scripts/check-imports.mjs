// Imports point one way. docs/architecture.md explains the layers.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import ts from 'typescript';

/** The core's folders, lowest first. Each may import only those before it. */
const LAYERS = [
  'support',
  'message',
  'topology',
  'contract',
  'connection',
  'monitoring',
  'admin',
  'publishing',
  'delivery',
  'retry',
  'idempotency',
  'broker',
  'listener',
  'template',
  'inspection',
  'nest',
  'index.ts',
  'internal.ts',
];

/** Where in the core a library may be imported. */
const CONFINED = [
  [/^amqp(lib|-connection-manager)/, /^(connection\/amqplib-|admin\/rabbit-admin)/],
  [/^@nestjs\/core\//, /^nest\/(internals|handler-host|private-modules)/],
  [/^@nestjs\//, /^(nest\/|support\/log)/],
];

/** A package's one file that add-ons may import by path. `exports` in package.json keeps users out of it. */
const SHARED = 'internal.js';

function faultOf(file, specifier) {
  const [, owner, , ...path] = file.split(sep);
  const inCore = owner === 'rabbitmq';
  if (!specifier.startsWith('.')) {
    const [, allowed] = (inCore && CONFINED.find(([library]) => library.test(specifier))) || [];
    return allowed && !allowed.test(path.join('/')) ? 'that library is confined to other files' : undefined;
  }
  const [targetOwner, , ...target] = relative('packages', join(dirname(file), specifier)).split(sep);
  const [folder] = target;
  if (targetOwner !== owner) {
    const shared = target.join('/') === SHARED;
    return shared && !inCore ? undefined : "use another package's public API, or its internal.ts";
  }
  if (inCore && !LAYERS.includes(path[0])) return `${path[0]} is not in the list of layers`;
  return inCore && LAYERS.indexOf(folder.replace(/\.js$/, '.ts')) > LAYERS.indexOf(path[0])
    ? `${folder} is a higher layer`
    : undefined;
}

const sources = readdirSync('packages', { recursive: true })
  .filter((path) => path.split(sep)[1] === 'src' && path.endsWith('.ts'))
  .map((path) => join('packages', path));

for (const file of sources) {
  for (const { fileName: specifier } of ts.preProcessFile(readFileSync(file, 'utf8')).importedFiles) {
    const fault = faultOf(file, specifier);
    if (!fault) continue;
    console.error(`${file} imports ${specifier}: ${fault}.`);
    process.exitCode = 1;
  }
}
