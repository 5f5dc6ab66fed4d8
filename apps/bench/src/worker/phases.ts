import type { Run, Sample } from '../work/work.js';
import { Meter } from './meter.js';
import { Tally } from './tally.js';

/** Works through the messages from one index up to another. */
export type Phase = (from: number, to: number, meter: Meter) => Promise<unknown>;

export async function warmAndTime(run: Run, phase: Phase): Promise<Sample> {
  const meter = new Meter(run);
  await phase(0, run.warmUp, meter);
  meter.start();
  await phase(run.warmUp, run.warmUp + run.count, meter);
  return meter.stop();
}

/** Keeps `inFlight` payloads waiting for an answer, `group` to a call. */
export function keepInFlight(
  { inFlight, group }: Pick<Run, 'inFlight' | 'group'>,
  call: (index: number) => Promise<unknown>,
): Phase {
  return (from, to, meter) => {
    const caller = async (): Promise<void> => {
      while (from < to) {
        const since = performance.now();
        from += group;
        await call(from - group);
        meter.answered(since);
      }
    };
    return Promise.all(Array.from({ length: inFlight / group }, caller));
  };
}

/** For messages that come by themselves: the clock starts when the warm-up has been counted, and stops at the last one. */
export function timeArrivals(run: Run): { tally: Tally; meter: Meter; sample: Promise<Sample> } {
  const total = run.warmUp + run.count;
  const [tally, meter] = [new Tally(total), new Meter(run)];
  void tally.at(run.warmUp, () => meter.start());
  return { tally, meter, sample: tally.at(total, () => meter.stop()) };
}
