import type { Delivery } from '../delivery/delivery.js';
import { keepTrying } from '../delivery/keep-trying.js';
import type { Reporter } from '../delivery/reporter.js';
import { DONE, REJECTED, type Outcome } from '../delivery/step.js';
import { messageOf } from '../support/errors.js';
import type { Parking } from './parking.js';
import { leavesItToBroker, type MessageRecoverer, type RecoveryContext } from './recoverers.js';

export type Recover = (delivery: Delivery, error: unknown) => Promise<Outcome>;

/** Puts away a message that will not be tried again. Until that has succeeded, the message stays unacked. */
export function recovery(recoverer: MessageRecoverer, parking: Parking, reporter: Reporter): Recover {
  async function recoverOnce(delivery: Delivery, error: unknown): Promise<Outcome> {
    // Rejecting a member would take its whole pack along.
    if (leavesItToBroker(recoverer) && !delivery.pack) {
      reporter.parked(delivery, error, 'rejected');
      return REJECTED;
    }
    let parked: Promise<string> | undefined;
    const park: RecoveryContext['park'] = async (exchange, routingKey) => {
      await (parked = parking.park(delivery, error, exchange, routingKey));
    };
    try {
      await recoverer.recover(delivery.content, error, { ...delivery.context(), park });
    } catch (thrown) {
      if (!parked) reporter.logFailure('error', delivery, thrown, 'and so did its recoverer');
      parked ??= parking.park(delivery, error);
    }
    reporter.parked(delivery, error, parked ? `parked in ${await parked}` : 'recovered');
    return DONE;
  }

  return (delivery, error) =>
    keepTrying(delivery, reporter, () =>
      recoverOnce(delivery, error).catch((refusal: unknown) => {
        reporter.heldUp(delivery, `a failed message cannot be parked. ${messageOf(refusal)}`);
        return undefined;
      }),
    );
}
