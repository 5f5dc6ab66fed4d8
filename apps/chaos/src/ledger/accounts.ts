import type { Parcel } from '../traffic.js';
import type { Entry, Rejection } from './entry.js';

/** All that the ledger says about one parcel. Positions are line numbers. */
export interface Account extends Parcel {
  confirmed?: boolean;
  rejection?: Rejection;
  firstStarted?: number;
  firstHandled?: number;
  timesHandled: number;
  timesParked: number;
  parkedFor?: string;
}

/** One account for each parcel, in the order of the sends, and the ids that nobody sent. */
export function openAccounts(entries: readonly Entry[]): { accounts: Account[]; strangers: string[] } {
  const accounts = new Map<string, Account>();
  const strangers = new Set<string>();
  for (const [position, entry] of entries.entries()) {
    if (!('id' in entry)) continue;
    if (entry.is === 'offered') {
      const { id, queue, fate, lane } = entry;
      accounts.set(id, { id, queue, fate, lane, timesHandled: 0, timesParked: 0 });
    }
    const account = accounts.get(entry.id);
    if (!account) strangers.add(entry.id);
    else if (entry.is === 'confirmed') account.confirmed = true;
    else if (entry.is === 'rejected') account.rejection = entry;
    else if (entry.is === 'started') account.firstStarted ??= position;
    else if (entry.is === 'handled') {
      account.firstHandled ??= position;
      account.timesHandled++;
    } else if (entry.is === 'parked') {
      account.parkedFor = entry.reason;
      account.timesParked++;
    }
  }
  return { accounts: [...accounts.values()], strangers: [...strangers] };
}

/** Whether its send resolved, and it has been neither handled nor parked. */
export function isOwed({ confirmed, timesHandled, timesParked }: Account): boolean {
  return !!confirmed && timesHandled + timesParked === 0;
}
