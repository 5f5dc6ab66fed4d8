import type { Entry } from './entry.js';

/** What one fault cost, in milliseconds. */
export interface Recovery {
  kind: string;
  duration: number;
  /** The longest that any one producer went without a confirm. */
  sendingPause: number;
  /** The longest that any one consumer went without a delivery. */
  handlingPause: number;
  /** From the end of the fault until every process and queue had made progress; Infinity if one never did. */
  recovery: number;
}

/** The processes and queues that an entry shows to be making progress. */
export function moversOf(entry: Entry): string[] {
  if (entry.is === 'confirmed') return [entry.by];
  return entry.is === 'started' ? [entry.by, entry.queue] : [];
}

export function recoveries(entries: readonly Entry[]): Recovery[] {
  const faults: Recovery[] = [];
  const lastProgress = new Map<string, number>();
  let waitingFor = new Set<string>();
  let struckAt = 0;
  for (const entry of entries) {
    if (entry.is === 'struck') {
      struckAt = entry.at;
      faults.push({ kind: entry.kind, duration: 0, sendingPause: 0, handlingPause: 0, recovery: Infinity });
    }
    const fault = faults.at(-1);
    if (fault && entry.is === 'healed') {
      fault.duration = entry.at - struckAt;
      waitingFor = new Set(lastProgress.keys());
    }
    for (const mover of moversOf(entry)) {
      if (fault && waitingFor.delete(mover) && waitingFor.size === 0) {
        fault.recovery = entry.at - struckAt - fault.duration;
      }
      if (fault && mover === entry.by) {
        const pause = entry.is === 'confirmed' ? 'sendingPause' : 'handlingPause';
        fault[pause] = Math.max(fault[pause], entry.at - (lastProgress.get(mover) ?? entry.at));
      }
      lastProgress.set(mover, entry.at);
    }
  }
  return faults;
}
