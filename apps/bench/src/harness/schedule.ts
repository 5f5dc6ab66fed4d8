import type { Results } from '../report/results.js';
import type { Sample, Trial } from '../work/work.js';

/** After this many failures in a row, a trial is left out of the rest of the run. */
const ATTEMPTS = 4;

export interface Slot {
  trial: Trial;
  round: number;
}

export interface Runner {
  measure(trial: Trial, round: number): Promise<Sample>;
  log(line: string): void;
  outOfTime(): boolean;
}

/** Every other round goes backwards, so that a machine whose speed drifts favours nobody. */
export function schedule(trials: Trial[]): Slot[] {
  const length = Math.max(...trials.map(({ rounds }) => rounds));
  return Array.from({ length }, (_, index) =>
    (index % 2 ? trials.toReversed() : trials)
      .filter(({ rounds }) => index < rounds)
      .map((trial) => ({ trial, round: index + 1 })),
  ).flat();
}

export const isMeasured = ({ trial, round }: Slot, results: Results): boolean =>
  results.samples(trial.name, trial.contender).length >= round;

/** Measures the slots that `results` lacks. Time runs out only between works, so that contenders get equal rounds. */
export async function runSchedule(slots: Slot[], results: Results, runner: Runner): Promise<void> {
  const abandoned = new Set<Trial>();
  let previous: Slot | undefined;
  for (const slot of slots) {
    const { trial, round } = slot;
    if (abandoned.has(trial) || isMeasured(slot, results)) continue;
    if ((trial.name !== previous?.trial.name || round !== previous.round) && runner.outOfTime()) return;
    previous = slot;
    if (!(await measureSlot(slot, results, runner))) abandoned.add(trial);
  }
}

async function measureSlot({ trial, round }: Slot, results: Results, runner: Runner): Promise<boolean> {
  const { name, contender } = trial;
  const label = `round ${round}  ${name}  ${contender}`;
  for (let attempt = 1; attempt <= ATTEMPTS; attempt++) {
    const startedAt = performance.now();
    try {
      const sample = await runner.measure(trial, round);
      results.add({ name, contender, sample });
      const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
      runner.log(`${label}  ${Math.round(sample.perSecond)}/s  (${seconds} s)`);
      return true;
    } catch (error) {
      results.add({ name, contender });
      runner.log(`${label}  FAILED\n${(error as Error).message}`);
    }
  }
  return false;
}
