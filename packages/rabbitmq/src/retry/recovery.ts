import { keepTrying, obstacle, type Obstacle } from '../delivery/keep-trying.js';
import type { ListenerState } from '../delivery/listener-state.js';
import type { Failure, Reporter } from '../delivery/reporter.js';
import { DONE, REJECTED, REQUEUED, type Outcome } from '../delivery/step.js';
import { messageOf } from '../support/errors.js';
import type { Parking } from './parking.js';
import { leavesItToBroker, type MessageRecoverer, type RecoveryContext } from './recoverers.js';

export type Recover = (failure: Failure) => Promise<Outcome>;

interface RecoveryParts {
  recoverer: MessageRecoverer;
  parking: Parking;
  state: ListenerState;
  reporter: Reporter;
  /** What the log adds about a message that has been given up. */
  consequence: string;
}

/** Gives the recoverer a message that will not be tried again. Until that has succeeded, the message stays unacked. */
export function recovery({ recoverer, parking, state, reporter, consequence }: RecoveryParts): Recover {
  /** Gives where the copy went, or nothing if the listener stopped first. */
  async function parkUntilConfirmed(
    failure: Failure,
    exchange?: string,
    key?: string,
  ): Promise<string | undefined> {
    let place: string | undefined;
    await keepTrying(failure.delivery, state, async (): Promise<Outcome | Obstacle> => {
      try {
        place = await parking.park(failure, exchange, key);
        return DONE;
      } catch (refusal) {
        return obstacle(`a failed message cannot be parked. ${messageOf(refusal)}`);
      }
    });
    return place;
  }

  return async (failure) => {
    const { delivery, attempt: number, error } = failure;
    // Rejecting a member would take its whole pack along, and a partition lacks the queue's dead-letter exchange.
    if (leavesItToBroker(recoverer) && !delivery.findings.member && delivery.source.partition === undefined) {
      reporter.parked(failure, `rejected${consequence}`);
      return REJECTED;
    }
    let parked: Promise<string | undefined> | undefined;
    const park: RecoveryContext['park'] = async (exchange, routingKey) => {
      if (!(await (parked = parkUntilConfirmed(failure, exchange, routingKey))))
        throw delivery.source.closing.reason;
    };
    try {
      const context = delivery.context({ number, signal: delivery.source.lost });
      await recoverer.recover(delivery.content, error, { ...context, park });
    } catch (thrown) {
      if (!parked) reporter.failed({ ...failure, error: thrown }, 'and so did its recoverer', 'error');
      parked ??= parkUntilConfirmed(failure);
    }
    const place = await parked;
    if (parked && !place) return REQUEUED;
    reporter.parked(
      failure,
      (place ? `parked in ${place}` : 'given to its recoverer, which parked no copy') + consequence,
    );
    return DONE;
  };
}
