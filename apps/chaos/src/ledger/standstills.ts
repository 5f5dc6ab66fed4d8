import type { FaultName } from '../faults/kinds.js';
import type { Entry } from './entry.js';

/** A listener sees its handlers fail, so it has little time to say so. */
const LIMITS: Record<string, number> = { 'dependency down': 5000 } satisfies {
  [kind in FaultName]?: number;
};
/** It takes heartbeats, or a look at the queue, to notice a fault of the network or the broker. */
const USUAL_LIMIT = 30_000;

/** The times that a message waited too long while its queue finished none, and no health report named the queue. */
export function silentStandstills(entries: readonly Entry[]): string[] {
  const found: string[] = [];
  const queueOfUnhandled = new Map<string, string>();
  const waitingSince = new Map<string, number>();
  let fault = 'no fault';
  const judgeAndRestart = (queue: string, at: number): void => {
    const since = waitingSince.get(queue);
    if (since === undefined) return;
    if (at - since > (LIMITS[fault] ?? USUAL_LIMIT)) found.push(`${queue} for ${at - since} ms (${fault})`);
    waitingSince.set(queue, at);
  };

  for (const entry of entries) {
    const queue = 'id' in entry ? queueOfUnhandled.get(entry.id) : undefined;
    if (entry.is === 'offered') queueOfUnhandled.set(entry.id, entry.queue);
    else if (entry.is === 'confirmed' && queue && !waitingSince.has(queue)) waitingSince.set(queue, entry.at);
    else if (entry.is === 'handled' && queue) {
      judgeAndRestart(queue, entry.at);
      waitingSince.delete(queue);
      queueOfUnhandled.delete(entry.id);
    } else if (entry.is === 'unhealthy') {
      for (const named of entry.queues) judgeAndRestart(named, entry.at);
    } else if (entry.is === 'struck') {
      for (const waiting of waitingSince.keys()) judgeAndRestart(waiting, entry.at);
      fault = entry.kind;
    }
  }
  return found;
}
