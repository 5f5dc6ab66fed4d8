import type { MemoryQueue } from './memory-queue.js';
import type { Entry } from './ready-list.js';
import { refusal } from './refusals.js';

type Settlement = Parameters<MemoryQueue['settle']>[1];

/** The deliveries that one channel has not settled. */
export class Unacked {
  /** How many the latest consumer holds. */
  ofConsumer = 0;
  private readonly byTag = new Map<number, { queue: MemoryQueue; entry: Entry }>();
  private lastTag = 0;
  private earlierUpTo = 0;

  /** Starts the count afresh, since a prefetch is each consumer's own. */
  newConsumer(): void {
    this.earlierUpTo = this.lastTag;
    this.ofConsumer = 0;
  }

  /** Returns the delivery's tag. */
  add(queue: MemoryQueue, entry: Entry): number {
    this.byTag.set(++this.lastTag, { queue, entry });
    this.ofConsumer++;
    return this.lastTag;
  }

  settle(tag: number, multiple: boolean, settlement: Settlement): void {
    if (!this.byTag.has(tag)) throw refusal(406, `unknown delivery tag ${tag}`);
    this.release(multiple ? this.tagsUpTo(tag) : [tag], settlement);
  }

  requeueAll(): void {
    this.release(this.tagsUpTo(Infinity), 'requeue');
  }

  private tagsUpTo(last: number): number[] {
    const tags: number[] = [];
    for (const tag of this.byTag.keys()) {
      if (tag > last) break;
      tags.push(tag);
    }
    // Newest first, so that each one that goes back finds its place at the very front.
    return tags.reverse();
  }

  private release(tags: number[], settlement: Settlement): void {
    const released = tags.flatMap((tag) => this.byTag.get(tag) ?? []);
    for (const tag of tags) this.byTag.delete(tag);
    this.ofConsumer -= tags.filter((tag) => tag > this.earlierUpTo).length;
    for (const { queue, entry } of released) queue.settle(entry, settlement);
    for (const queue of new Set(released.map((it) => it.queue))) queue.dispatch();
  }
}
