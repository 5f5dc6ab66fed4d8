import { deliveriesOf, type Delivery } from '../delivery/delivery.js';
import type { Reporter } from '../delivery/reporter.js';
import { DONE, type Receive, type Step } from '../delivery/step.js';
import { messageOf } from '../support/errors.js';
import type { Arguments } from '../topology/declarable.js';
import type { WaitInBroker } from './broker-wait.js';
import type { Parking } from './parking.js';

/** RabbitMQ 4's, for a quorum queue that states none. */
const DEFAULT_LIMIT = 20;
const RENEWAL_WAIT = 128;

interface LimitParts {
  /** The queue's arguments, if known. */
  found: () => Arguments | undefined;
  renew?: WaitInBroker;
  parking: Parking;
  reporter: Reporter;
}

/**
 * Saves a message that a delivery limit, which the app did not ask for, would soon delete. It is replaced by a copy
 * that starts counting afresh. Where that would break order, a spare copy is parked and the message stays in its
 * place, since the limit is a guess: a policy may have lifted it.
 */
export function avoidDeliveryLimit({ found, renew, parking, reporter }: LimitParts): Step<Receive> {
  /** On the last two deliveries, since one may be lost on its way here. */
  function parkSpare(delivery: Delivery, deliveries: number, limit: number): void {
    if (deliveries < limit - 1 || deliveries > limit) return;
    const reason = `was delivered ${deliveries + 1} times, and the queue's delivery limit may delete it`;
    const error = new Error(
      `It ${reason}. This is a spare copy, and the message may have been handled since.`,
    );
    const parked = parking.park({ delivery, attempt: delivery.history.failures, error }).then(
      (place) => reporter.note(delivery, `${reason}. A spare copy is in ${place}.`),
      (refusal) => reporter.note(delivery, `${reason}. No spare copy could be parked: ${messageOf(refusal)}`),
    );
    delivery.source.finishBeforeClose(parked);
  }

  return (next) => (delivery) => {
    const deliveries = deliveriesOf(delivery);
    if (deliveries === 0 || deliveries === Infinity || delivery.source.partition !== undefined)
      return next(delivery);
    const limit = (found()?.['x-delivery-limit'] as number | undefined) ?? DEFAULT_LIMIT;
    if (limit < 0 || deliveries < Math.floor(0.75 * limit)) return next(delivery);

    const keep = (): ReturnType<Receive> => {
      parkSpare(delivery, deliveries, limit);
      return next(delivery);
    };
    const renewed = renew?.(delivery, delivery.history.failures, RENEWAL_WAIT);
    return renewed ? renewed.then((it) => (it ? DONE : keep())) : keep();
  };
}
