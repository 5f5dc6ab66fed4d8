import type { State } from './table.js';

/** A row without its message. */
export interface Row {
  /** Its physical place, which is the quickest way back to it within one transaction. */
  ctid: string;
  id: number;
  /** Tells it from an earlier row with the same id, which a crash or a failover has lost. */
  queuedAt: number;
  state: State;
  key: string | null;
  bytes: number;
  attempts: number;
}

/** A scheduled or a postponed row whose time has come. */
interface DueRow extends Row {
  due: number;
  /** The first rows that are held behind it. */
  held: Row[];
}

export interface Scan {
  ready: Row[];
  /** The keys of `ready` that have a postponed row, due or not. */
  postponedKeys: string[];
  due: DueRow[];
  /** The most rows in a `held` list. Behind a list of this length there may be others. */
  heldLimit: number;
}

/** One key's rows in order, or one row that has no key. */
export interface Chain {
  /** Each is published once the one before it is confirmed. */
  rows: Row[];
  /** These wait for a later round. */
  rest: Row[];
}

export interface Plan {
  chains: Chain[];
  /** Ready rows whose key waits for something else. */
  hold: Row[];
  /** Scheduled rows to make ready. */
  release: Row[];
  /** How many of the ready rows the round deals with, from the first on. */
  taken: number;
}

/** A key takes one confirm for each message, so a longer chain would keep the other keys waiting. */
export const LONGEST_CHAIN = 32;
/** For each of a round's three kinds of work, so that none can crowd out another. The last row may exceed it. */
const BYTES = 4 * 2 ** 20;

/** Decides what one round does with the rows that it has found. */
export function planRound({ ready, postponedKeys, due, heldLimit }: Scan): Plan {
  const plan: Plan = { chains: [], hold: [], release: [], taken: 0 };
  const byKey = new Map<string | null, Chain>();
  const postponed = new Set<string | null>(postponedKeys);
  const bytes = { scheduled: 0, postponed: 0, ready: 0 };
  const begin = (row: Row): Chain => {
    const chain = { rows: [row], rest: [] };
    plan.chains.push(chain);
    if (row.key !== null) byKey.set(row.key, chain);
    return chain;
  };
  /** Returns the bytes that this adds to the round. */
  const extend = ({ rows, rest }: Chain, row: Row, maySend: boolean): number => {
    // A row that was refused will most likely be refused again.
    const sends = maySend && rest.length === 0 && rows.length < LONGEST_CHAIN && rows[0]?.attempts === 0;
    (sends ? rows : rest).push(row);
    return sends ? row.bytes : 0;
  };

  for (const row of due) {
    const kind = row.state === 'scheduled' ? 'scheduled' : 'postponed';
    if (bytes[kind] >= BYTES) continue;
    bytes[kind] += row.bytes;
    if (kind === 'scheduled') {
      plan.release.push(row);
      continue;
    }
    const chain = begin(row);
    // The last row of a full list stays, so that no ready row passes the held ones that were not read.
    for (const [index, held] of row.held.entries())
      bytes.postponed += extend(chain, held, index < heldLimit - 1 && bytes.postponed < BYTES);
  }

  for (const row of ready) {
    if (bytes.ready >= BYTES) break;
    plan.taken++;
    const chain = byKey.get(row.key);
    if (chain) bytes.ready += extend(chain, row, true);
    else if (postponed.has(row.key)) plan.hold.push(row);
    else {
      begin(row);
      bytes.ready += row.bytes;
    }
  }
  return plan;
}
