import { AsyncResource } from 'node:async_hooks';
import type { Delivery } from '../../delivery/delivery.js';
import {
  DONE,
  failedForGood,
  type BatchMember,
  type Failed,
  type Handle,
  type Outcome,
  type Permit,
  type Step,
} from '../../delivery/step.js';
import { BATCH_TIMEOUT, type Gate } from '../../delivery/gate/gate.js';
import { askedWait } from '../../retry/retry-after.js';
import { isStop } from '../../retry/retry-step.js';
import { isRabbitError } from '../../support/errors.js';
import { isThenable, type MaybePromise } from '../../support/maybe-promise.js';
import type { Clock } from '../../support/time.js';

interface Member extends BatchMember {
  payload: unknown;
  /** The async context of its attempt, as advice has set it. A call runs in that of its first member. */
  scope: AsyncResource;
  settled: boolean;
}

interface BatchParts {
  read: (delivery: Delivery) => MaybePromise<unknown>;
  gate: Gate;
  clock: Clock;
}

const LONGEST_PAUSE = 100;

/**
 * Joins the deliveries that share a permit into one call. A list that fails is halved until the failure has one
 * owner, and each half asks the gate again.
 */
export function joinBatches({ read, gate, clock }: BatchParts): Step {
  return (next) => {
    const gathering = new WeakMap<Permit, { members: Member[]; timer: AbortController; closed: boolean }>();
    return (delivery, attempt) =>
      new Promise((resolve) => {
        const { permit } = attempt;
        const member: Member = {
          delivery,
          attempt,
          payload: undefined,
          scope: new AsyncResource('RabbitBatch'),
          settled: false,
          settle(outcome) {
            member.settled = true;
            resolve(outcome);
          },
        };
        let batch = permit && gathering.get(permit);
        if (!permit || batch?.closed) return void start(next, [member]);
        if (!batch)
          gathering.set(permit, (batch = { members: [], timer: new AbortController(), closed: false }));
        const { members, timer } = batch;
        const close = (): void => {
          if (batch.closed) return;
          batch.closed = true;
          timer.abort();
          void start(next, members, permit);
        };
        if (members.push(member) === permit.size) close();
        // Advice or the crash guard may keep a member away, and the rest go on without it.
        else if (members.length === 1)
          queueMicrotask(() => batch.closed || void clock.sleep(BATCH_TIMEOUT, timer.signal).then(close));
      });
  };

  async function start(next: Handle, all: Member[], permit?: Permit): Promise<void> {
    const reads = all.map(readInto);
    const readable = reads.some(isThenable) ? await Promise.all(reads as Promise<boolean>[]) : reads;
    const members = all.filter((_, index) => readable[index]);
    if (members.length > 0) await bisect(next, members, 0, permit);
    // A member that comes late asks for another slot, and must not hold this one meanwhile.
    else permit?.holdFor(Promise.resolve());
  }

  function readInto(member: Member): MaybePromise<boolean> {
    const keep = (payload: unknown): boolean => ((member.payload = payload), true);
    const refuse = (error: unknown): boolean => (member.settle(failedForGood(error)), false);
    try {
      const payload = read(member.delivery);
      return isThenable(payload) ? (payload as Promise<unknown>).then(keep, refuse) : keep(payload);
    } catch (error) {
      return refuse(error);
    }
  }

  /** Gives how many calls in a row have failed, by which the next is paced. */
  async function bisect(next: Handle, batch: Member[], failures: number, permit?: Permit): Promise<number> {
    const { delivery, attempt, scope } = batch[0] as Member;
    const call = (own: Permit): Promise<Outcome> => {
      const outcome = Promise.resolve(
        scope.runInAsyncScope(() => next(delivery, { ...attempt, permit: own, batch })),
      );
      own.holdFor(outcome);
      return outcome;
    };
    if (failures > 0) await clock.sleep(Math.min(2 ** failures, LONGEST_PAUSE), delivery.source.closing);
    const outcome = await (permit
      ? call(permit)
      : gate.admit({ delivery, hasFailed: true, alone: true }, call));
    const members = batch.filter(({ settled }) => !settled);
    if (outcome.kind === 'failed' && members.length > 1 && hasOneOwner(outcome, delivery)) {
      const half = Math.ceil(members.length / 2);
      return bisect(next, members.slice(half), await bisect(next, members.slice(0, half), failures + 1));
    }
    for (const { settle } of members) settle(outcome.kind === 'done' ? DONE : outcome);
    return outcome.kind === 'failed' ? failures + 1 : 0;
  }
}

/** Whether halving can tell anything. It cannot beside a call that is still running, or if the handler asked to wait. */
function hasOneOwner({ final, error }: Failed, { source }: Delivery): boolean {
  const stillRunning = final && isRabbitError(error, 'HANDLER_TIMEOUT');
  return !stillRunning && askedWait(error) === undefined && !isStop(error, source.stopping);
}
