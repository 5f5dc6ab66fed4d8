import { AsyncResource } from 'node:async_hooks';
// A test's fake timers replace only the globals, so the kit uses none of those.
import { setImmediate } from 'node:timers';
import { setImmediate as nextTurn, setTimeout as delay } from 'node:timers/promises';
import { sharedAbortController } from '../../../rabbitmq/src/internal.js';

/** The core answers the broker within a turn of the event loop, and reacts to its own answer within another. */
const TURNS_TO_REACT = 2;

/** Takes the place of the socket: the broker's answers reach the app later, in order, and outside the sender's context. */
export class TaskQueue {
  private tasks: (() => void)[] = [];
  private activities = 0;
  private nextActivity?: AbortController;
  private readonly flush = AsyncResource.bind(() => {
    const { tasks } = this;
    this.tasks = [];
    this.noteActivity();
    for (const task of tasks) task();
  });

  later(task: () => void): void {
    if (this.tasks.push(task) === 1) setImmediate(this.flush);
  }

  noteActivity(): void {
    this.activities++;
    this.nextActivity?.abort();
    this.nextActivity = undefined;
  }

  /** Gives the app time to react, and says whether nothing happened in it. */
  async staysIdle(): Promise<boolean> {
    const before = this.activities;
    for (let turn = 0; turn < TURNS_TO_REACT; turn++) await nextTurn();
    return this.activities === before && this.tasks.length === 0;
  }

  /** Whether something happens within `ms` of real time. */
  activityWithin(ms: number): Promise<boolean> {
    const { signal } = (this.nextActivity ??= sharedAbortController());
    return delay(ms, false, { signal }).catch(() => true);
  }
}
