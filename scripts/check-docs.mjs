// Compiles each TypeScript block of the docs, follows their links, and looks for every export in them.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import ts from 'typescript';

const OUT = '.cache/doc-blocks';
const read = (path) => ({ path, text: readFileSync(path, 'utf8') });
const manual = ['README.md', ...readdirSync('docs').map((name) => join('docs', name))]
  .filter((path) => path.endsWith('.md'))
  .map(read);
const pages = [...manual, ...['CHANGELOG.md', 'CONTRIBUTING.md', 'apps/bench/README.md'].map(read)];

function fail(message) {
  console.error(message);
  process.exitCode = 1;
}

function writeBlocks({ path, text }) {
  return [...text.matchAll(/^ *```ts\n(.*?)^ *```$/gms)].map(({ 1: code, index }) => {
    const line = text.slice(0, index).split('\n').length;
    const file = join(OUT, `${path.replaceAll(/\W/g, '-')}-line-${line}.ts`);
    writeFileSync(file, `${code}\nexport {};\n`);
    return file;
  });
}

function checkLinks({ path, text }) {
  for (const [, link] of text.matchAll(/\]\((?!https?:)([^)]+)\)/g)) {
    const [file, anchor] = link.split('#');
    const target = file ? join(dirname(path), file) : path;
    const anchors = () =>
      [...readFileSync(target, 'utf8').matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
        title
          .toLowerCase()
          .replaceAll(/[^\w -]/g, '')
          .replaceAll(' ', '-'),
      );
    if (!existsSync(target) || (anchor && !anchors().includes(anchor)))
      fail(`${path}: ${link} leads nowhere.`);
  }
}

function checkExports(program, entry) {
  const checker = program.getTypeChecker();
  for (const symbol of checker.getExportsOfModule(
    checker.getSymbolAtLocation(program.getSourceFile(entry)),
  )) {
    const original = symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
    if (original.getDocumentationComment(checker).length === 0)
      fail(`${entry}: ${symbol.name} has no doc comment.`);
    const word = new RegExp(`\\b${symbol.name}\\b`);
    if (!manual.some(({ text }) => word.test(text))) fail(`${entry}: ${symbol.name} is not in the docs.`);
  }
}

rmSync(OUT, { recursive: true, force: true });
mkdirSync(OUT, { recursive: true });
const blocks = pages.flatMap(writeBlocks);
const entries = Object.values(JSON.parse(readFileSync('package.json', 'utf8')).exports).flatMap(
  (target) => target.import?.replace('./dist/esm', 'packages').replace('.js', '.ts') ?? [],
);
const { options } = ts.parseJsonConfigFileContent(
  ts.readConfigFile('tsconfig.json', (path) => readFileSync(path, 'utf8')).config,
  ts.sys,
  process.cwd(),
);
const program = ts.createProgram([...blocks, ...entries], { ...options, declaration: false });

const diagnostics = blocks.flatMap((block) =>
  ts.getPreEmitDiagnostics(program, program.getSourceFile(block)),
);
if (diagnostics.length > 0) fail(ts.formatDiagnostics(diagnostics, ts.createCompilerHost(options)));
pages.forEach(checkLinks);
for (const entry of entries) checkExports(program, entry);
console.log(`Checked ${blocks.length} code blocks on ${pages.length} pages.`);
