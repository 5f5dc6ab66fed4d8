import type { Entry } from './entry.js';

/** What one fault cost, in milliseconds. */
export interface Recovery {
  kind: string;
  /** The longest that any one producer went without a confirm. */
  sendingPause: number;
  /** The longest that any one consumer went without a delivery. */
  handlingPause: number;
  /** From the end of the fault until every process and queue had made progress. */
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
  const waitingFor = new Set<string>();
  let healedAt = 0;
  for (const entry of entries) {
    if (entry.is === 'struck')
      faults.push({ kind: entry.kind, sendingPause: 0, handlingPause: 0, recovery: 0 });
    if (entry.is === 'healed') {
      healedAt = entry.at;
      for (const mover of lastProgress.keys()) waitingFor.add(mover);
    }
    const fault = faults.at(-1);
    for (const mover of moversOf(entry)) {
      if (fault && waitingFor.delete(mover)) fault.recovery = entry.at - healedAt;
      if (fault && mover === entry.by) {
        const pause = entry.is === 'confirmed' ? 'sendingPause' : 'handlingPause';
        fault[pause] = Math.max(fault[pause], entry.at - (lastProgress.get(mover) ?? entry.at));
      }
      lastProgress.set(mover, entry.at);
    }
  }
  return faults;
}
