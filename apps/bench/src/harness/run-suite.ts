import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { startBroker, startPostgres, startRedis, type DatabaseServer } from '#servers';
import type { FeatureName } from '../features/names.js';
import { Results } from '../report/results.js';
import type { Trial } from '../work/work.js';
import { runTrial } from './run-trial.js';

const PROFILES = join('.cache', 'profiles');
const DATABASES: Partial<Record<FeatureName, () => Promise<DatabaseServer>>> = {
  postgres: startPostgres,
  redis: startRedis,
};

export interface Outcome {
  results: Results;
  failures: string[];
  brokerVersion: string;
}

/** Every other round goes backwards, so that a machine that drifts favours nobody. */
function interleave(trials: Trial[], rounds: number): { trial: Trial; round: number }[] {
  return Array.from({ length: rounds }, (_, index) =>
    (index % 2 ? trials.toReversed() : trials)
      .filter(({ once }) => !once || index === rounds - 1)
      .map((trial) => ({ trial, round: index + 1 })),
  ).flat();
}

function profilePath({ name, contender }: Trial, round: number): string {
  mkdirSync(PROFILES, { recursive: true });
  return join(PROFILES, `${name.replace('/', '-')}.${contender}.${round}.cpuprofile`);
}

/** Runs the trials on one broker of each size that they ask for. A failed run does not stop the others. */
export async function runSuite(
  trials: Trial[],
  options: { rounds: number; profile: boolean },
): Promise<Outcome> {
  const outcome: Outcome = { results: new Results(), failures: [], brokerVersion: '' };
  const databases = new Map<FeatureName | undefined, DatabaseServer | undefined>();
  const databaseFor = async ({ feature }: Trial): Promise<string | undefined> => {
    if (feature && !databases.has(feature)) databases.set(feature, await DATABASES[feature]?.());
    return databases.get(feature)?.url;
  };

  for (const nodes of new Set(trials.map((trial) => trial.nodes))) {
    const broker = await startBroker({ nodes });
    try {
      const overview = await broker.management.get<{ rabbitmq_version: string }>('overview');
      outcome.brokerVersion = overview.rabbitmq_version;
      for (const { trial, round } of interleave(
        trials.filter((it) => it.nodes === nodes),
        options.rounds,
      )) {
        const label = `round ${round}  ${trial.name}  ${trial.contender}`;
        const profile = options.profile ? profilePath(trial, round) : undefined;
        try {
          const sample = await runTrial(broker, trial, { profile, databaseUrl: await databaseFor(trial) });
          outcome.results.add(trial, sample);
          console.error(`${label}  ${Math.round(sample.perSecond)}/s  ${profile ?? ''}`);
        } catch (error) {
          outcome.failures.push(label);
          console.error(`${label}  FAILED\n${(error as Error).message}`);
        }
      }
    } finally {
      await Promise.all([broker, ...databases.values()].map(async (server) => server?.stop()));
      databases.clear();
    }
  }
  return outcome;
}
