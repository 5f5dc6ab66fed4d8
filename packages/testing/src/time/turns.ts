import { AsyncResource } from 'node:async_hooks';
import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import { setImmediate as nextTurn } from 'node:timers/promises';

/** The core answers the broker within a turn of the event loop, and reacts to its own answer within another. */
const TURNS_TO_REACT = 2;

/** Stands in for the socket: what the broker says reaches the app later, in order, and outside the sender's context. */
export class Turns {
  private tasks: (() => void)[] = [];
  private moves = 0;
  private readonly watchers = new Set<() => void>();
  private readonly flush = AsyncResource.bind(() => {
    const { tasks } = this;
    this.tasks = [];
    this.moved();
    for (const task of tasks) task();
  });

  later(task: () => void): void {
    if (this.tasks.push(task) === 1) setImmediate(this.flush);
  }

  /** Notes that something has happened. */
  moved(): void {
    this.moves++;
    for (const watcher of this.watchers) watcher();
  }

  /** Gives the app time to react, and says whether nothing happened in it. */
  async staysStill(): Promise<boolean> {
    const before = this.moves;
    for (let turn = 0; turn < TURNS_TO_REACT; turn++) await nextTurn();
    return this.moves === before && this.tasks.length === 0;
  }

  /** Whether something happens within `ms` of real time. */
  movesWithin(ms: number): Promise<boolean> {
    return new Promise((resolve) => {
      const end = (moved = true): void => {
        clearTimeout(timer);
        this.watchers.delete(end);
        resolve(moved);
      };
      const timer = setTimeout(end, ms, false);
      this.watchers.add(end);
    });
  }
}
