import { createHash } from 'node:crypto';
import { deliveriesOf, type Delivery, type Suspicion } from '../../delivery/delivery.js';
import type { ListenerState } from '../../delivery/listener-state.js';
import { DONE, failedForGood, REQUEUED, type Outcome, type Receive, type Step } from '../../delivery/step.js';
import { Header } from '../../message/headers.js';
import type { Message } from '../../message/message.js';
import { onAbort } from '../../support/abort.js';
import { whenLoopIsFree } from '../../support/event-loop.js';
import { andThen, deferred, type MaybePromise } from '../../support/maybe-promise.js';
import { systemClock } from '../../support/time.js';
import type { CrashMarks } from './marks.js';
import { SuspectScheduler } from './scheduler.js';
import type { Recover } from '../recovery.js';

const SUSPECT_AFTER_DELIVERIES = 2;
/** After this many crashes beside others, a message is tried by itself. */
const CRASHES_TO_SINGLE_OUT = 2;
const CRASHES_TO_PARK = 4;
/** Every prefetched suspect is opened at each start, and may share in another's crash, so the limit is higher. */
const CRASHES_TO_PARK_UNOPENED = 6;
/** The count of a pack's member that has been parked, while another member may still crash the pack. */
const PARKED = 1000;
/** How long an ack takes to leave, and how long suspects wait for a message to be parked, acked and forgotten. */
const ACK_TIME = 100;
const PARKING_TIME = 500;

type TrialOpen = (delivery: Delivery) => void;

/** The marks of the calls that share a key in this process: equal messages, or the members of a pack. */
interface RunningCalls {
  calls: number;
  marked: Promise<unknown>;
  crashes: number;
}

/** A crash while a message is being parked would have it parked twice, so the process's suspects wait for this. */
let parkingOver: Promise<void> | undefined;

/**
 * Parks a message that keeps killing the process. A delivery count proves nothing, since every restart raises it
 * for all prefetched messages. So a much-delivered message gets a mark before it is opened or handled, which is
 * removed when that ends in any way. A mark that survives is a crash.
 */
export class CrashGuard {
  private readonly running = new Map<string, RunningCalls>();
  private readonly scheduler: SuspectScheduler;

  constructor(
    private readonly marks: CrashMarks,
    state: ListenerState,
  ) {
    this.scheduler = new SuspectScheduler(state);
  }

  /** Picks out the suspects before anything is decoded. `trialOpen` opens a costly one and throws the result away. */
  detectSuspects(
    keepsOrder: boolean,
    isCostly: (delivery: Delivery) => boolean,
    trialOpen: TrialOpen,
  ): Step<Receive> {
    let latest: Promise<Delivery> | undefined;
    return (next) => (delivery) => {
      const isSuspect = deliveriesOf(delivery) >= SUSPECT_AFTER_DELIVERIES;
      if (!isSuspect && !latest) return next(delivery);
      const examined = isSuspect
        ? this.examine(delivery, isCostly(delivery) ? trialOpen : undefined)
        : Promise.resolve(delivery);
      const run = (it: Delivery): MaybePromise<Outcome> =>
        andThen(next(it), (outcome) => this.forget(it, outcome));
      if (!keepsOrder) return examined.then(run);
      const own = (latest = (latest ?? examined).then(() => examined));
      return own.then((it) => {
        if (latest === own) latest = undefined;
        return run(it);
      });
    };
  }

  /** Marks each call of a suspect. */
  readonly markCalls: Step = (next) => (delivery, attempt) => {
    const { suspicion, fault } = delivery.findings;
    if (!suspicion || fault) return next(delivery, attempt);
    return this.marked(keyOf(delivery, suspicion), delivery, () => next(delivery, attempt));
  };

  /** Notes that a member has been parked for its crashes, so that it is not parked again. */
  noteParked(recover: Recover): Recover {
    return async (failure) => {
      const outcome = await recover(failure);
      const { suspicion, member } = failure.delivery.findings;
      if (outcome.kind === 'done' && member && suspicion?.crashes) {
        const key = keyOf(failure.delivery, suspicion);
        if (this.marks.read(key) >= CRASHES_TO_PARK) await this.marks.write(key, PARKED);
      }
      return outcome;
    };
  }

  /** Removes the marks that a settled message has left. */
  private async forget(
    { source, findings: { suspicion, fault } }: Delivery,
    outcome: Outcome,
  ): Promise<Outcome> {
    if (!suspicion || outcome.kind === 'requeued' || !(suspicion.crashes > 0 || fault)) return outcome;
    const remove = (): Promise<void> | void =>
      source.lost.aborted ? undefined : this.marks.forget(suspicion.fingerprint);
    if (this.marks.highest(suspicion.fingerprint) < CRASHES_TO_PARK) await remove();
    // A parked message keeps its marks until its ack is out, or a crash in between would restart the count.
    else source.finishBeforeClose(systemClock.sleep(ACK_TIME).then(remove));
    return outcome;
  }

  private async examine(delivery: Delivery, trialOpen?: TrialOpen): Promise<Delivery> {
    const fingerprint = fingerprintOf(delivery.message);
    await this.marks.synchronize();
    const crashes = this.crashesOf(fingerprint);
    const open = (): Outcome => {
      try {
        trialOpen?.(delivery);
      } catch {
        // It will fail again when it is opened for good.
      }
      return DONE;
    };
    // A message that has crashed in its handler is known to open safely.
    const opened =
      trialOpen && crashes === 0
        ? await this.marked(
            `${fingerprint}:open`,
            delivery,
            () => whenLoopIsFree(open),
            CRASHES_TO_PARK_UNOPENED,
          )
        : undefined;
    return delivery.with({
      suspicion: { fingerprint, crashes },
      fault: opened?.kind === 'failed' ? opened : undefined,
    });
  }

  /** The mark of a call that is running is no crash. */
  private crashesOf(key: string): number {
    return this.running.get(key)?.crashes ?? this.marks.read(key);
  }

  private async marked(
    key: string,
    delivery: Delivery,
    work: () => MaybePromise<Outcome>,
    limit = CRASHES_TO_PARK,
  ): Promise<Outcome> {
    const { source } = delivery;
    const crashes = this.crashesOf(key);
    if (crashes === PARKED) return DONE;
    if (crashes >= limit && deliveriesOf(delivery) > limit) {
      parkingOver = systemClock.sleep(PARKING_TIME, source.closing);
      return failedForGood(
        new Error(
          `The process died ${crashes} times in a row while it was handling this message, or the handler outlasted the broker's consumer timeout.`,
        ),
      );
    }

    const ended = deferred();
    if (crashes >= CRASHES_TO_SINGLE_OUT) {
      await this.scheduler.wait({
        isLastChance: crashes >= limit - 1,
        closing: source.closing,
        ended: ended.promise,
        unmark: () => this.marks.write(key, crashes),
      });
      if (!source.accepting) {
        ended.resolve();
        return REQUEUED;
      }
    } else this.scheduler.letGoFirst(ended.promise);
    const shared = this.running.get(key) ?? { calls: 0, crashes, marked: this.marks.write(key, crashes + 1) };
    this.running.set(key, shared);
    shared.calls++;
    // A handler that outlives its channel has not crashed, and may never end.
    const stopWatching = onAbort(source.lost, ended.resolve);
    const removed = ended.promise.then(async () => {
      stopWatching();
      if (--shared.calls > 0) return;
      this.running.delete(key);
      // A call that outlasts the broker's consumer timeout would come back for ever too.
      await this.marks.write(key, source.timedOut ? shared.crashes + 1 : 0);
    });
    await shared.marked;
    await parkingOver;
    const outcome = source.lost.aborted ? REQUEUED : await work();
    ended.resolve();
    await removed;
    return outcome;
  }
}

/** The members of a pack share one mark until it has crashed. */
function keyOf({ findings: { member } }: Delivery, { fingerprint, crashes }: Suspicion): string {
  return member && crashes > 0 ? `${fingerprint}:${member.index}` : fingerprint;
}

/** A replayed message has another history than the one that was parked, and starts afresh. */
function fingerprintOf({ body, properties: { messageId, headers = {} } }: Message): string {
  const identity = JSON.stringify([messageId, headers[Header.queue], headers[Header.member]]);
  return createHash('sha256').update(identity).update(body).digest('hex').slice(0, 20);
}
