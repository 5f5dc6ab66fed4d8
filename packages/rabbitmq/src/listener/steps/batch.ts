import { Delivery } from '../../delivery/delivery.js';
import {
  DONE,
  failedForGood,
  type Failed,
  type Handle,
  type Outcome,
  type Step,
} from '../../delivery/step.js';
import { isRabbitError } from '../../support/errors.js';
import { andThen, ignore, isThenable, type MaybePromise } from '../../support/maybe-promise.js';
import type { Clock } from '../../support/time.js';

interface Member {
  delivery: Delivery;
  payload: unknown;
  settle: (outcome: Outcome) => void;
}

const isStillRunning = ({ final, error }: Failed): boolean =>
  final && isRabbitError(error, 'HANDLER_TIMEOUT');

/** Passes deliveries on in lists. A list that fails is halved until the failure has one owner. */
export function gatherBatches(
  { size, timeout = 1000 }: { size: number; timeout?: number },
  read: (delivery: Delivery) => MaybePromise<unknown>,
  clock: Clock,
): Step {
  async function run(next: Handle, members: Member[]): Promise<void> {
    const { source, message } = (members[0] as Member).delivery;
    const whole = new Delivery(source, message);
    whole.batch = { members: members.map((it) => it.delivery), payloads: members.map((it) => it.payload) };
    const outcome = await next(whole);
    if (outcome.kind !== 'failed' || members.length === 1 || isStillRunning(outcome)) {
      for (const { settle } of members) settle(outcome.kind === 'done' ? DONE : outcome);
      return;
    }
    const half = Math.ceil(members.length / 2);
    await run(next, members.slice(0, half));
    await run(next, members.slice(half));
  }

  return (next) => {
    let open: { members: Member[]; timer: AbortController } | undefined;
    const flush = (): void => {
      const batch = open;
      open = undefined;
      batch?.timer.abort();
      if (batch) void run(next, batch.members);
    };
    const begin = ({ source }: Delivery): NonNullable<typeof open> => {
      const batch = { members: [], timer: new AbortController() };
      const { signal } = batch.timer;
      source.stopping.addEventListener('abort', flush, { signal });
      clock.sleep(source.accepting ? timeout : 0, signal).then(() => signal.aborted || flush(), ignore);
      return batch;
    };
    const join = (delivery: Delivery, payload: unknown): Promise<Outcome> =>
      new Promise((settle) => {
        open ??= begin(delivery);
        if (open.members.push({ delivery, payload, settle }) >= size) flush();
      });

    return (delivery) => {
      try {
        const payload = read(delivery);
        const joined = andThen(payload, (it) => join(delivery, it));
        return isThenable(payload) ? (joined as Promise<Outcome>).catch(failedForGood) : joined;
      } catch (error) {
        return failedForGood(error);
      }
    };
  };
}
