import { createHash } from 'node:crypto';
import type { Delivery, DeliverySource, Suspicion } from '../delivery/delivery.js';
import { DONE, failedForGood, RETURNED, type Outcome, type Receive, type Step } from '../delivery/step.js';
import { Header } from '../message/headers.js';
import type { Message } from '../message/message.js';
import { onAbort } from '../support/abort.js';
import { andThen, deferred, type MaybePromise } from '../support/maybe-promise.js';
import { endsWithin, systemClock } from '../support/time.js';
import type { CrashMarks } from './crash-marks.js';
import type { Recover } from './recovery.js';

const SUSPECT_AFTER_DELIVERIES = 2;
/** After this many crashes beside others, a message is tried by itself. */
const CRASHES_TO_SINGLE_OUT = 2;
const CRASHES_TO_PARK = 4;
/** The count of a pack's member that has been parked, while another member may still crash the pack. */
const PARKED = 1000;
/** How long a message that is singled out waits for others to crash first, and for the one before it. */
const QUIET_TIME = 500;
const LONGEST_HEAD_START = 5000;
const ACK_TIME = 250;

type Rehearse = (delivery: Delivery) => void;

/** The marks of the calls that share a key in this process: equal messages, or the members of a pack. */
interface Watch {
  calls: number;
  marked: Promise<unknown>;
  crashes: number;
}

/** Takes back the mark of the message that was last singled out in this process, which a crash would blame. */
let pardonLatest: (() => Promise<void>) | undefined;

/**
 * Parks a message that keeps killing the process. A delivery count cannot convict, since every restart raises it
 * for all prefetched messages. So a much-delivered message gets a mark before it is opened or handled, which is
 * wiped when that ends in any way. A mark that survives is a crash.
 */
export class CrashGuard {
  private readonly watches = new Map<string, Watch>();
  private singledOut?: Promise<unknown>;

  constructor(private readonly marks: CrashMarks) {}

  /** Picks out the suspects before anything is decoded. `rehearse` opens a costly one and throws the result away. */
  screen(keepsOrder: boolean, isCostly: (delivery: Delivery) => boolean, rehearse: Rehearse): Step<Receive> {
    let latest: Promise<Delivery> | undefined;
    return (next) => (delivery) => {
      const isSuspect = deliveriesOf(delivery) >= SUSPECT_AFTER_DELIVERIES;
      if (!isSuspect && !latest) return next(delivery);
      const examined = isSuspect
        ? this.examine(delivery, isCostly(delivery) ? rehearse : undefined)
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

  /** Notes that a member has been put away for its crashes, so that it is not put away again. */
  noteParked(recover: Recover): Recover {
    return async (failure) => {
      const outcome = await recover(failure);
      const { suspicion, member } = failure.delivery.findings;
      if (outcome.kind === 'done' && member && suspicion?.crashes) {
        const key = keyOf(failure.delivery, suspicion);
        if ((await this.marks.read(key)) >= CRASHES_TO_PARK) await this.marks.write(key, PARKED);
      }
      return outcome;
    };
  }

  /** The marks that convicted a message go only once its ack is out, or a crash in between would start it afresh. */
  private forget({ source, findings }: Delivery, outcome: Outcome): Outcome {
    const { suspicion, fault } = findings;
    if (!suspicion || outcome.kind === 'returned') return outcome;
    const wipe = async (): Promise<void> => {
      await systemClock.sleep(ACK_TIME, source.closing);
      if (!source.lost.aborted) await this.marks.forget(suspicion.fingerprint);
    };
    if (suspicion.crashes > 0 || fault) source.finishBeforeClose(wipe());
    return outcome;
  }

  private async examine(delivery: Delivery, rehearse?: Rehearse): Promise<Delivery> {
    const fingerprint = fingerprintOf(delivery.message);
    const crashes = await this.crashesOf(fingerprint);
    const survive = (): Outcome => {
      try {
        rehearse?.(delivery);
      } catch {
        // It will fail again when it is opened for good.
      }
      return DONE;
    };
    const opened = rehearse && (await this.marked(`${fingerprint}:open`, delivery, survive));
    return delivery.with({
      suspicion: { fingerprint, crashes },
      fault: opened?.kind === 'failed' ? opened : undefined,
    });
  }

  /** The mark of a call that is running is no crash. */
  private async crashesOf(key: string): Promise<number> {
    const count = this.watches.get(key)?.crashes ?? (await this.marks.read(key));
    return this.watches.get(key)?.crashes ?? count;
  }

  private async marked(key: string, delivery: Delivery, work: () => MaybePromise<Outcome>): Promise<Outcome> {
    const { source } = delivery;
    const crashes = await this.crashesOf(key);
    if (crashes === PARKED) return DONE;
    if (crashes >= CRASHES_TO_PARK && deliveriesOf(delivery) > CRASHES_TO_PARK) {
      return failedForGood(
        new Error(`The process died ${crashes} times in a row while it was handling this message.`),
      );
    }

    const ended = deferred();
    if (crashes >= CRASHES_TO_SINGLE_OUT)
      await this.singleOut(source, ended.promise, () => this.marks.write(key, crashes));
    const watch = this.watches.get(key) ?? { calls: 0, crashes, marked: this.marks.write(key, crashes + 1) };
    this.watches.set(key, watch);
    watch.calls++;
    // A handler that outlives its channel has not crashed, and may never end.
    const stopWatching = onAbort(source.lost, ended.resolve);
    const wiped = ended.promise.then(async () => {
      stopWatching();
      if (--watch.calls > 0) return;
      this.watches.delete(key);
      // A call that outlasts the broker's consumer timeout would come back for ever too.
      if (!source.timedOut) await this.marks.wipe(key);
    });
    await watch.marked;
    const outcome = source.lost.aborted ? RETURNED : await work();
    ended.resolve();
    await wiped;
    return outcome;
  }

  /**
   * Such messages start one after another, and a crash is blamed on the latest alone. None waits long for the one
   * before it, which may be a long job.
   */
  private async singleOut(
    source: DeliverySource,
    ended: Promise<void>,
    pardon: () => Promise<void>,
  ): Promise<void> {
    const turn = this.singledOut ?? systemClock.sleep(QUIET_TIME * (1 + Math.random()), source.closing);
    const own = (this.singledOut = turn.then(() => endsWithin(LONGEST_HEAD_START, ended)));
    void own.then(() => this.singledOut === own && (this.singledOut = undefined));
    await turn;
    const pardonPrevious = pardonLatest;
    pardonLatest = pardon;
    void ended.then(() => pardonLatest === pardon && (pardonLatest = undefined));
    await pardonPrevious?.();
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

/** Earlier deliveries of a message. A classic queue does not count them, so they may be any number. */
export function deliveriesOf({ message }: Delivery): number {
  if (!message.redelivered) return 0;
  const count = message.properties.headers?.[Header.deliveryCount];
  return typeof count === 'number' ? count : Infinity;
}
