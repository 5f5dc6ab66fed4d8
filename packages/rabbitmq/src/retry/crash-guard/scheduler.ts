import type { ListenerState } from '../../delivery/listener-state.js';
import { onAbort } from '../../support/abort.js';
import { deferred } from '../../support/maybe-promise.js';
import { endsWithin, systemClock } from '../../support/time.js';

/** How long a call waits for messages that are not singled out to crash first. */
const QUIET_TIME = 1000;
/** How long the next call waits for one that has not ended, which may be a long job. */
const HEAD_START = 5000;
/** A call that one more crash would park goes first, and has longer to show that it is not the cause. */
const LAST_CHANCE = { quietTime: 500, headStart: 30_000 };

interface SuspectCall {
  isLastChance: boolean;
  closing: AbortSignal;
  ended: Promise<void>;
  /** Takes back the call's mark. */
  unmark(): Promise<void>;
}

// A crash ends all listeners, so they share these.
let nextStart: Promise<unknown> = Promise.resolve();
let latestStarted: SuspectCall | undefined;

/** Starts the calls that have crashed beside others one after another, so that a crash is blamed on the latest alone. */
export class SuspectScheduler {
  /** One call of each listener is in line at a time, so that no listener waits for all of another's. */
  private inLine: Promise<unknown> = Promise.resolve();

  constructor(private readonly state: ListenerState) {}

  /** Gives a call that is not singled out its head start too, since its crash would be blamed on one that is. */
  letGoFirst(ended: Promise<void>): void {
    const headStart = endsWithin(HEAD_START, ended);
    nextStart = nextStart.then(() => headStart);
  }

  /** Resolves when the call may start, or its listener is closing. */
  async wait(call: SuspectCall): Promise<void> {
    const { quietTime, headStart } = call.isLastChance
      ? LAST_CHANCE
      : { quietTime: QUIET_TIME, headStart: HEAD_START };
    await systemClock.sleep(quietTime, call.closing);
    if (call.closing.aborted) return;

    const closed = deferred();
    const stopWatching = onAbort(call.closing, closed.resolve);
    this.inLine = this.inLine.then(() => {
      const begun = nextStart.then(() => (call.closing.aborted ? undefined : takeOverMark(call)));
      nextStart = begun.then(() => endsWithin(headStart, call.ended));
      return begun;
    });
    this.state.raise(call, {
      state: 'blocked',
      reason: 'the process has crashed repeatedly, so the messages under suspicion are tried one at a time.',
    });
    await Promise.race([this.inLine, closed.promise]);
    this.state.clear(call);
    stopWatching();
  }
}

/** Only the call that started last keeps its mark. */
async function takeOverMark(call: SuspectCall): Promise<void> {
  const previous = latestStarted;
  latestStarted = call;
  void call.ended.then(() => latestStarted === call && (latestStarted = undefined));
  await previous?.unmark();
}
