import { readFile, writeFile } from 'node:fs/promises';
import { withSamplesDiagram } from './samples-diagram.js';

const README = 'README.md';

await writeFile(README, await withSamplesDiagram(await readFile(README, 'utf8')));
console.log(`The diagram in ${README} is current.`);
