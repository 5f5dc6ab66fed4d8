import type { Delivery } from '../delivery/delivery.js';
import type { Reporter } from '../delivery/reporter.js';
import { DONE, REJECTED, RETURNED, type Outcome } from '../delivery/step.js';
import { messageOf } from '../support/errors.js';
import { backoff, systemClock } from '../support/time.js';
import type { Parking } from './parking.js';
import { isRejection, type MessageRecoverer, type RecoveryContext } from './recoverers.js';

export type Recover = (delivery: Delivery, error: unknown) => Promise<Outcome>;

/** Puts away a message that will not be tried again. Until that has succeeded, the message stays unacked. */
export function recovery(recoverer: MessageRecoverer, parking: Parking, reporter: Reporter): Recover {
  async function recoverOnce(delivery: Delivery, error: unknown): Promise<Outcome> {
    let parked: Promise<string> | undefined;
    const park: RecoveryContext['park'] = async (exchange, routingKey) => {
      await (parked = parking.park(delivery, error, exchange, routingKey));
    };
    try {
      await recoverer.recover(delivery.content, error, { ...delivery.context(), park });
    } catch (thrown) {
      // Rejecting a member would take its whole pack along.
      if (isRejection(thrown) && !delivery.pack) {
        reporter.parked(delivery, error, 'rejected');
        return REJECTED;
      }
      if (!parked && !isRejection(thrown))
        reporter.logFailure('error', delivery, thrown, 'and so did its recoverer');
      parked ??= parking.park(delivery, error);
    }
    reporter.parked(delivery, error, parked ? `parked in ${await parked}` : 'recovered');
    return DONE;
  }

  return async (delivery, error) => {
    for (let failures = 1; ; failures++) {
      try {
        const outcome = await recoverOnce(delivery, error);
        reporter.movedOn(delivery);
        return outcome;
      } catch (refusal) {
        reporter.heldUp(delivery, `a failed message cannot be parked. ${messageOf(refusal)}`);
        await systemClock.sleep(backoff(failures), delivery.source.stopping);
        if (delivery.source.accepting) continue;
        reporter.movedOn(delivery);
        return RETURNED;
      }
    }
  };
}
