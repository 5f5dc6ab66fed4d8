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

export interface Turn {
  isLastChance: boolean;
  closing: AbortSignal;
  ended: Promise<void>;
  /** Takes back the call's mark. */
  pardon(): Promise<void>;
}

// A crash ends all listeners, so they share these.
let nextTurn: Promise<unknown> = Promise.resolve();
let blamed: Turn | undefined;

/** Starts the calls that have crashed beside others one after another, so that a crash is blamed on the latest alone. */
export class CrashTurns {
  /** One call of each listener is in line at a time, so that no listener waits for all of another's. */
  private inLine: Promise<unknown> = Promise.resolve();

  constructor(private readonly state: ListenerState) {}

  /** Gives a call that is not singled out its head start too, since its crash would be blamed on one that is. */
  letGoFirst(ended: Promise<void>): void {
    const headStart = endsWithin(HEAD_START, ended);
    nextTurn = nextTurn.then(() => headStart);
  }

  /** Resolves when the call may start, or its listener is closing. */
  async wait(turn: Turn): Promise<void> {
    const { quietTime, headStart } = turn.isLastChance
      ? LAST_CHANCE
      : { quietTime: QUIET_TIME, headStart: HEAD_START };
    await systemClock.sleep(quietTime, turn.closing);
    if (turn.closing.aborted) return;

    const closed = deferred();
    const stopWatching = onAbort(turn.closing, closed.resolve);
    this.inLine = this.inLine.then(() => {
      const begun = nextTurn.then(() => (turn.closing.aborted ? undefined : blame(turn)));
      nextTurn = begun.then(() => endsWithin(headStart, turn.ended));
      return begun;
    });
    this.state.raise(turn, {
      state: 'blocked',
      reason: 'the process has crashed repeatedly, so the messages under suspicion are tried one at a time.',
    });
    await Promise.race([this.inLine, closed.promise]);
    this.state.clear(turn);
    stopWatching();
  }
}

async function blame(turn: Turn): Promise<void> {
  const previous = blamed;
  blamed = turn;
  void turn.ended.then(() => blamed === turn && (blamed = undefined));
  await previous?.pardon();
}
