import { InvalidArgumentError, Option, program } from 'commander';
import { runSuite } from './harness/run-suite.js';
import { currentConditions } from './report/conditions.js';
import { writePages } from './report/pages.js';
import { Results } from './report/results.js';
import { openSavedResults, SAVED, startSavedResults } from './report/saved-results.js';
import { terminalReport } from './report/terminal.js';
import { ALL_WORKS, SUITES } from './work/suites.js';
import { CONTENDERS, DATABASE_PEERS, trialOf } from './work/work.js';

const ALL_CONTENDERS = [...CONTENDERS, ...DATABASE_PEERS];
/** The options that a published run cannot have. */
const PARTIAL = ['suite', 'work', 'contender', 'profile', 'useBroker'];

interface Options {
  suite: keyof typeof SUITES;
  work?: string[];
  contender?: string[];
  rounds?: number;
  scale: number;
  minutes: number;
  profile: boolean;
  useBroker: boolean;
  write?: boolean;
  resume?: boolean;
  rewrite?: boolean;
}

const list = (text: string, earlier: string[] = []): string[] => [...earlier, ...text.split(',')];

function within(least: number, most: number, step: number): (text: string) => number {
  return (text) => {
    const value = Number(text);
    if (value >= least && value <= most && (step === 0 || value % step === 0)) return value;
    throw new InvalidArgumentError(`Expected a ${step ? 'whole ' : ''}number from ${least} to ${most}.`);
  };
}

/** The names that the terms select. A term that is not a whole name selects by part: `classic` selects `send/classic`. */
function select(names: readonly string[], terms: string[], option: string): string[] {
  return terms.flatMap((term) => {
    const found = names.includes(term) ? [term] : names.filter((name) => name.split('/').includes(term));
    if (found.length > 0) return found;
    const parts = new Set(names.flatMap((name) => name.split('/')));
    return program.error(`${option} has no "${term}". It has ${[...parts].join(', ')}.`);
  });
}

const options = program
  .name('npm run bench --')
  .description('Times nestjs-warren beside its peers, on a broker of its own.')
  .addOption(
    new Option('--suite <name>', 'the works to run').choices(Object.keys(SUITES)).default('published'),
  )
  .option('--work <names>', 'only these works, from any suite, such as consume,send/1mb,classic', list)
  .option('--contender <names>', `only these of ${ALL_CONTENDERS.join(', ')}`, list)
  .option('--rounds <count>', "in place of each work's own number of rounds", within(1, 50, 1))
  .option('--scale <factor>', 'multiplies every message count', within(0.001, 20, 0), 1)
  .option('--minutes <limit>', 'start no further work after this time', within(0.1, 1440, 0), Infinity)
  .option('--profile', "write a .cpuprofile of each run's timed part, under .cache/profiles", false)
  .option('--use-broker', 'use the broker that RABBITMQ_URL names, in vhosts of its own', false)
  .addOption(new Option('--write', `save the results in ${SAVED}, and write the pages`).conflicts(PARTIAL))
  .addOption(
    new Option('--resume', 'measure what the saved results lack, and write the pages').conflicts([
      ...PARTIAL,
      'scale',
    ]),
  )
  .addOption(
    new Option('--rewrite', 'write the pages from the saved results, without measuring').conflicts([
      ...PARTIAL,
      'scale',
    ]),
  )
  .parse()
  .opts<Options>();

const named =
  options.work &&
  select(
    ALL_WORKS.map(({ name }) => name),
    options.work,
    '--work',
  );
const works = named ? ALL_WORKS.filter(({ name }) => named.includes(name)) : SUITES[options.suite];
const contenders = select(ALL_CONTENDERS, options.contender ?? ALL_CONTENDERS, '--contender');

function openResults(): Results {
  if (options.resume || options.rewrite)
    return openSavedResults() ?? program.error(`${SAVED} is missing. Run with --write first.`);
  const results = options.write ? startSavedResults() : new Results();
  results.add({ conditions: currentConditions(options.scale) });
  return results;
}

const results = openResults();
const scale = Number(results.conditions().scale);
const trials = works.flatMap((work) =>
  work.contenders
    .filter((it) => contenders.includes(it))
    .map((it) => trialOf(work, it, scale, options.rounds)),
);
if (trials.length === 0) program.error('None of those contenders takes part in those works.');

if (!options.rewrite) await runSuite(trials, results, options);
console.log(`\n${await terminalReport(works, results)}`);
if (options.write || options.resume || options.rewrite) await writePages(results);

const short = trials.flatMap(({ name, contender, rounds }) => {
  const { length } = results.samples(name, contender);
  return length < rounds ? `${name}  ${contender}  ${length} of ${rounds}` : [];
});
if (short.length > 0) program.error(`These trials lack rounds:\n${short.join('\n')}`);
