import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { Results, type Entry } from './results.js';

/** The published run, with one entry on each line. */
export const SAVED = 'apps/bench/results.jsonl';

const save = (entry: Entry): void => appendFileSync(SAVED, `${JSON.stringify(entry)}\n`);

export function startSavedResults(): Results {
  writeFileSync(SAVED, '');
  return new Results([], save);
}

export function openSavedResults(): Results | undefined {
  if (!existsSync(SAVED)) return undefined;
  const lines = readFileSync(SAVED, 'utf8').split('\n').filter(Boolean);
  return new Results(
    lines.map((line) => JSON.parse(line) as Entry),
    save,
  );
}
