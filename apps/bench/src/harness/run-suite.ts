import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { startBroker, startPostgres, startRedis, useBroker, type DatabaseServer } from '#servers';
import { postgresVersion } from '../database/trial-database.js';
import type { FeatureName } from '../features/names.js';
import type { Results } from '../report/results.js';
import { isDatabaseLoad, type Trial } from '../work/work.js';
import { runTrial } from './run-trial.js';
import { isMeasured, runSchedule, schedule } from './schedule.js';

const PROFILES = join('.cache', 'profiles');
const DATABASES: Partial<Record<FeatureName, () => Promise<DatabaseServer>>> = {
  // The peer's outbox needs logical replication. The larger log keeps checkpoints out of the timed part.
  postgres: () => startPostgres({ fsync: 'on', wal_level: 'logical', max_wal_size: '4GB' }),
  redis: startRedis,
};

function profilePath({ name, contender }: Trial, round: number): string {
  mkdirSync(PROFILES, { recursive: true });
  return join(PROFILES, `${name.replace('/', '-')}.${contender}.${round}.cpuprofile`);
}

/** Adds to `results` the rounds that it lacks, on one broker of each size that the trials ask for. */
export async function runSuite(
  trials: Trial[],
  results: Results,
  options: { minutes: number; profile: boolean; useBroker: boolean },
): Promise<void> {
  const outOfTime = (): boolean => performance.now() > options.minutes * 60_000;
  const databases = new Map<FeatureName | undefined, DatabaseServer | undefined>();
  const databaseFor = async (trial: Trial): Promise<string | undefined> => {
    const feature = isDatabaseLoad(trial.load) ? 'postgres' : trial.feature;
    if (feature && !databases.has(feature)) {
      const server = await DATABASES[feature]?.();
      databases.set(feature, server);
      if (server && feature === 'postgres')
        results.add({ conditions: { PostgreSQL: await postgresVersion(server.url) } });
    }
    return databases.get(feature)?.url;
  };

  // The cluster goes first, so that a lack of time costs only the last rounds.
  for (const nodes of [...new Set(trials.map((trial) => trial.nodes))].sort((a, b) => b - a)) {
    const slots = schedule(trials.filter((trial) => trial.nodes === nodes));
    if (outOfTime() || slots.every((slot) => isMeasured(slot, results))) continue;
    const broker = await (options.useBroker && nodes === 1 ? useBroker() : startBroker({ nodes }));
    try {
      const overview = await broker.management.get<{ rabbitmq_version: string }>('overview');
      results.add({ conditions: { RabbitMQ: overview.rabbitmq_version } });
      await runSchedule(slots, results, {
        outOfTime,
        log: console.error,
        measure: async (trial, round) =>
          runTrial(broker, trial, {
            profile: options.profile ? profilePath(trial, round) : undefined,
            databaseUrl: await databaseFor(trial),
          }),
      });
    } finally {
      await Promise.all([broker, ...databases.values()].map(async (server) => server?.stop()));
      databases.clear();
    }
  }
}
