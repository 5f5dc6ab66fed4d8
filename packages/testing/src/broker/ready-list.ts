import Denque from 'denque';
import type { Stored } from './dead-letter.js';

/** A message in one queue. */
export interface Entry {
  readonly message: Stored;
  /** Its place in the order of arrival. */
  readonly place: number;
  readonly priority: number;
  readonly expiresAt: number;
  /** How often it has come back from a consumer. */
  returns: number;
  /** Whether its ack is to be ignored, once. */
  repeat: boolean;
}

/** The messages that wait in a queue: by priority, then in order of arrival. */
export class ReadyList {
  length = 0;
  bytes = 0;
  private readonly levels: Denque<Entry>[];

  constructor(maxPriority: number) {
    this.levels = Array.from({ length: maxPriority + 1 }, () => new Denque<Entry>());
  }

  get head(): Entry | undefined {
    return this.levels.findLast((level) => !level.isEmpty())?.peekFront();
  }

  get tail(): Entry | undefined {
    return this.levels.find((level) => !level.isEmpty())?.peekBack();
  }

  /** One that comes back takes its old place, which is near the front. */
  add(entry: Entry): void {
    const level = this.levels[entry.priority] as Denque<Entry>;
    if (entry.place > (level.peekBack()?.place ?? -1)) level.push(entry);
    else {
      const ahead: Entry[] = [];
      while ((level.peekFront() as Entry).place < entry.place) ahead.push(level.shift() as Entry);
      for (const it of [entry, ...ahead.reverse()]) level.unshift(it);
    }
    this.length++;
    this.bytes += entry.message.body.length;
  }

  shift(): Entry | undefined {
    const { head } = this;
    if (!head) return undefined;
    this.levels[head.priority]?.shift();
    this.length--;
    this.bytes -= head.message.body.length;
    return head;
  }

  /** Returns how many there were. */
  clear(): number {
    const { length } = this;
    for (const level of this.levels) level.clear();
    this.length = this.bytes = 0;
    return length;
  }

  toArray(): Entry[] {
    return this.levels.toReversed().flatMap((level) => level.toArray());
  }
}
