import type { Delivery } from '../delivery/delivery.js';
import { failedForGood, RETURNED, type Handle, type Outcome, type Step } from '../delivery/step.js';
import { Header } from '../message/headers.js';
import { onAbort } from '../support/abort.js';
import { KeyedQueue } from '../support/keyed-queue.js';
import { deferred, type MaybePromise } from '../support/maybe-promise.js';
import { endsWithin } from '../support/time.js';
import { CrashTally, type TallyBroker } from './crash-tally.js';
import type { SuspectLock } from './suspect-lock.js';

const SUSPECT_AFTER_DELIVERIES = 2;
const CRASHES_TO_PARK = 4;
const LONGEST_HOLD = 10_000;

/**
 * Parks a message that keeps killing the process. A delivery count cannot convict, since every restart raises
 * it for all prefetched messages. So a much-delivered message gets a mark on the broker before it starts, which
 * is wiped when it ends in any way. A mark that survives is a crash, and marked messages run one at a time.
 */
export function guardAgainstCrashes(broker: TallyBroker & { suspects: SuspectLock }, queue: string): Step {
  const twins = new KeyedQueue();
  /** While a marked message runs, others wait a little, so that it is not blamed for a crash of theirs. */
  let hold: Promise<unknown> | undefined;

  const run = (next: Handle, delivery: Delivery): MaybePromise<Outcome> =>
    delivery.source.accepting ? next(delivery) : RETURNED;

  function holdOthers(until: Promise<void>): void {
    const mine: Promise<void> = endsWithin(LONGEST_HOLD, until).then(() => {
      if (hold === mine) hold = undefined;
    });
    hold = mine;
  }

  async function runSuspect(next: Handle, delivery: Delivery, tally: CrashTally): Promise<Outcome> {
    const { source } = delivery;
    const marks = await tally.count();
    if (marks === undefined) return run(next, delivery);
    if (marks >= CRASHES_TO_PARK && deliveriesOf(delivery) >= CRASHES_TO_PARK + SUSPECT_AFTER_DELIVERIES) {
      await tally.wipe();
      return failedForGood(
        new Error(`The process died ${marks} times in a row while it was handling this message.`),
      );
    }

    await (marks > 0 ? broker.suspects.take(delivery, source.stopping) : hold);
    const turn = deferred();
    void turn.promise.then(() => broker.suspects.release(delivery));
    if (!source.accepting) {
      turn.resolve();
      return RETURNED;
    }
    if (marks > 0) holdOthers(turn.promise);
    const end = (): Promise<void> => tally.wipe().then(turn.resolve);
    // A handler that outlives its channel has not crashed, and may never end.
    const stopWatching = onAbort(source.lost, () => void end());
    await tally.mark();
    const outcome = await run(next, delivery);
    stopWatching();
    await end();
    return outcome;
  }

  return (next) => (delivery) => {
    if (!delivery.message.redelivered || deliveriesOf(delivery) < SUSPECT_AFTER_DELIVERIES) {
      return hold ? hold.then(() => run(next, delivery)) : next(delivery);
    }
    const tally = new CrashTally(broker, queue, delivery.message);
    // Equal messages share a tally, and would take each other's marks for crashes.
    return twins.run(tally.queue.name, () => runSuspect(next, delivery, tally));
  };
}

/** Earlier deliveries of a redelivered message. A classic queue does not count them, so they may be any number. */
function deliveriesOf({ message }: Delivery): number {
  const count = message.properties.headers?.[Header.deliveryCount];
  return typeof count === 'number' ? count : Infinity;
}
