import type { Entry } from './entry.js';

const FEWEST_SAMPLES = 8;

/**
 * How far the live heap rose, from the second quarter of its life to the last, in each process that lived long
 * enough to tell. It compares the lowest samples, since an outage fills buffers for a while and a leak for good.
 */
export function heapGrowth(entries: readonly Entry[]): { process: string; bytes: number }[] {
  const lives = new Map<string, number[]>();
  for (const entry of entries) {
    if (entry.is !== 'heap') continue;
    const process = `${entry.by} (pid ${entry.pid})`;
    lives.set(process, [...(lives.get(process) ?? []), entry.bytes]);
  }
  return [...lives]
    .filter(([, samples]) => samples.length >= FEWEST_SAMPLES)
    .map(([process, samples]) => {
      const quarter = Math.floor(samples.length / 4);
      const early = Math.min(...samples.slice(quarter, 2 * quarter));
      return { process, bytes: Math.min(...samples.slice(-quarter)) - early };
    });
}
