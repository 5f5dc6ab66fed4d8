import { setTimeout as sleep } from 'node:timers/promises';
import { isOwed, openAccounts } from './ledger/accounts.js';
import type { Ledger } from './ledger/ledger.js';
import { recordingParked } from './parked.js';
import { QUEUES } from './traffic.js';

const POLL_INTERVAL = 500;
const LONGEST_STANDSTILL = 20_000;
const LONGEST_DRAIN = 300_000;

/** Waits until nothing is owed and the queues are empty, or until that has stopped coming closer. */
export function drain(url: string, ledger: Ledger): Promise<void> {
  return recordingParked(url, ledger, async (channel) => {
    const deadline = Date.now() + LONGEST_DRAIN;
    let best = { left: Infinity, at: Date.now() };
    while (best.left > 0 && Date.now() < Math.min(deadline, best.at + LONGEST_STANDSTILL)) {
      await sleep(POLL_INTERVAL);
      let left = openAccounts(ledger.read()).accounts.filter(isOwed).length;
      for (const queue of QUEUES) left += (await channel.checkQueue(queue)).messageCount;
      if (left < best.left) best = { left, at: Date.now() };
    }
  });
}
