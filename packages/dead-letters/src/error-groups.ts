import type { DeadLetter } from './dead-letter.js';

/** Messages that failed in one queue with one error. */
export interface ErrorGroup {
  /** Where their errors differ in ids or numbers, it has `*` for those. It works as a filter. */
  error?: string;
  failedIn?: string;
  count: number;
}

/** What a dead-letter queue holds. */
export interface DeadLetterList {
  queue: string;
  total: number;
  /** The largest first; at most 1,000. */
  groups: ErrorGroup[];
  /** Messages beyond those groups. */
  ungrouped: number;
  /** Set if this is a work queue, and its dead-letter queues hold messages. */
  parked?: { count: number; queues: string[] };
}

const MAX_GROUPS = 1000;
const WORD = /[a-z\d]+(?:-[a-z\d]+)*/gi;
// An HTTP status tells errors apart; any other word with a digit is taken for an id.
const maskId = (word: string): string => (/\d/.test(word) && !/^[45]\d\d$/.test(word) ? '*' : word);

/** Counts messages by error, in bounded memory. */
export class ErrorGroups {
  private readonly groups = new Map<string, ErrorGroup>();
  private total = 0;
  private ungrouped = 0;

  add({ error, failedIn }: Pick<DeadLetter, 'error' | 'failedIn'>): void {
    this.total++;
    const pattern = error?.replace(WORD, maskId);
    const key = JSON.stringify([failedIn, pattern]);
    const group = this.groups.get(key);
    if (group) {
      group.count++;
      if (group.error !== error) group.error = pattern;
    } else if (this.groups.size < MAX_GROUPS) this.groups.set(key, { error, failedIn, count: 1 });
    else this.ungrouped++;
  }

  listOf(queue: string): DeadLetterList {
    const groups = [...this.groups.values()].sort((a, b) => b.count - a.count);
    return { queue, total: this.total, groups, ungrouped: this.ungrouped };
  }
}
