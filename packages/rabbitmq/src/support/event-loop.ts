import { performance } from 'node:perf_hooks';
import { setImmediate } from 'node:timers';
import { deferred, type Deferred, type MaybePromise } from './maybe-promise.js';

const LONGEST_RUN = 5;

/** Since when handlers have had the event loop, and its next turn. One for the process, as the loop is. */
let run: { since: number; ended?: Deferred<void> } | undefined;

function endRun(): void {
  run?.ended?.resolve();
  run = undefined;
}

/**
 * Calls `work` now or, once handlers have had a few milliseconds, after the event loop's next turn. A backlog of
 * busy handlers would otherwise keep acks and heartbeats from being sent. `afterWait` may throw to call it off.
 */
export function whenLoopIsFree<T>(work: () => MaybePromise<T>, afterWait?: () => void): MaybePromise<T> {
  const now = performance.now();
  if (!run) {
    run = { since: now };
    setImmediate(endRun);
  }
  if (now - run.since < LONGEST_RUN) return work();
  return (run.ended ??= deferred()).promise.then(() => {
    afterWait?.();
    return whenLoopIsFree(work, afterWait);
  });
}
