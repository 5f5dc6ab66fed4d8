import { randomInt } from 'node:crypto';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { InvalidArgumentError, Option, program } from 'commander';
import { FAULT_NAMES } from './faults/kinds.js';
import { audit } from './ledger/audit.js';
import { Ledger } from './ledger/ledger.js';
import { report } from './report.js';
import { runChaos, type ChaosOptions } from './run.js';

const FOLDER = join('.cache', 'chaos');

function positive(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Expected a whole number from 1 to 999999999.');
}

const options = program
  .name('npm run chaos --')
  .description('Runs traffic through a failing three-node cluster, and checks it against a ledger.')
  .option(
    '--seed <number>',
    'decides the messages, the faults and their targets',
    positive,
    randomInt(1, 1e9),
  )
  .option('--messages <count>', 'the fewest sends that must resolve', positive, 200_000)
  .option('--faults <count>', 'how many faults to inflict', positive, 50)
  .addOption(
    new Option('--short', 'each kind of fault once').implies({
      messages: 10_000,
      faults: FAULT_NAMES.length,
    }),
  )
  .addOption(new Option('--only <kinds...>', 'only these kinds of fault').choices(FAULT_NAMES))
  .option('--sabotage', 'ack on receipt, to show that the ledger catches a loss', false)
  .option('--keep', 'keep the ledger and the logs of a run that passes, too', false)
  .parse()
  .opts<ChaosOptions & { keep: boolean }>();

mkdirSync(FOLDER, { recursive: true });
const folder = mkdtempSync(join(FOLDER, `seed-${options.seed}-`));
const ledger = new Ledger(join(folder, 'ledger.jsonl'), 'chaos');
console.log(
  `Seed ${options.seed}. The ledger and the logs are in ${folder}, and stay there if the run fails.`,
);

await runChaos(options, ledger);

const promises = audit(ledger.read());
console.log(report(ledger.read(), promises));
if (Object.values(promises).some((breaches) => breaches.length > 0)) process.exitCode = 1;
else if (!options.keep) rmSync(folder, { recursive: true });
