import type { Entry } from './ready-list.js';

export interface Subscriber {
  readonly priority: number;
  readonly exclusive: boolean;
  hasRoom(): boolean;
  deliver(entry: Entry): void;
  /** The queue has been deleted. */
  cancelled(): void;
}

/** The consumers of one queue, and whose turn it is. */
export class Consumers {
  /** The longest unserved first; on a single-active queue, the active one first. */
  readonly all: Subscriber[] = [];

  constructor(private readonly singleActive: boolean) {}

  remove(subscriber: Subscriber): boolean {
    const index = this.all.indexOf(subscriber);
    return index >= 0 && this.all.splice(index, 1).length > 0;
  }

  /** The one that gets the next message, if any can take it. */
  takeTurn(): Subscriber | undefined {
    if (this.singleActive) return this.all[0]?.hasRoom() ? this.all[0] : undefined;
    let chosen: Subscriber | undefined;
    for (const it of this.all) if (it.hasRoom() && it.priority > (chosen?.priority ?? -Infinity)) chosen = it;
    if (chosen && this.remove(chosen)) this.all.push(chosen);
    return chosen;
  }
}
