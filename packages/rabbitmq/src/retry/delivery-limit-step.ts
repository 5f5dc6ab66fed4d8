import { DONE, type Receive, type Step } from '../delivery/step.js';
import type { Arguments } from '../topology/declarable.js';
import type { WaitInBroker } from './broker-wait.js';
import { deliveriesOf } from './crash-guard.js';

/** RabbitMQ 4's, for a quorum queue that states none. */
const DEFAULT_LIMIT = 20;
const RENEWAL_WAIT = 128;

/**
 * Saves a message that a delivery limit, which the app did not ask for, would soon delete: by a copy that starts
 * counting afresh or, where that would break order, by parking it. `found` gives the queue's arguments, if known.
 */
export function outrunDeliveryLimit(found: () => Arguments | undefined, renew?: WaitInBroker): Step<Receive> {
  return (next) => (delivery) => {
    const deliveries = deliveriesOf(delivery);
    if (deliveries === 0 || deliveries === Infinity) return next(delivery);
    const known = found();
    const limit = (known?.['x-delivery-limit'] as number | undefined) ?? DEFAULT_LIMIT;
    if (limit < 0 || deliveries < Math.floor(0.75 * limit)) return next(delivery);

    const park = (): ReturnType<Receive> => {
      const error = new Error(
        `It was delivered ${deliveries} times, and the queue's delivery limit is ${limit}.`,
      );
      return next(known ? delivery.with({ fault: { error } }) : delivery);
    };
    return (
      renew?.(delivery, delivery.history.failures, RENEWAL_WAIT).then((renewed) =>
        renewed ? DONE : park(),
      ) ?? park()
    );
  };
}
