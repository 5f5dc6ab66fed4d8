// What makes a partition's delivery one of the listener's own queue again.
import { deliveriesOf, Delivery } from '../../delivery/delivery.js';
import type { Reporter } from '../../delivery/reporter.js';
import { DONE, type Receive, type Step } from '../../delivery/step.js';
import { beforeRouting } from '../../message/routed.js';
import type { Clock } from '../../support/time.js';
import type { Queue } from '../../topology/queue.js';
import { TakeoverLog } from './takeover-log.js';

/** Gives it back the exchange, the key and the headers that it was sent with. */
export function undoRouting(reporter: Reporter): Step<Receive> {
  const takeovers = new TakeoverLog(reporter);
  return (next) => (delivery) => {
    const { source } = delivery;
    if (source.partition === undefined) return next(delivery);
    const { message, routing } = beforeRouting(delivery.message);
    takeovers.note(source, routing?.sequence);
    return next(new Delivery(source, message, { routing }));
  };
}

/**
 * Applies the expiry and the delivery limit that the message had in the listener's own queue. The partition cannot,
 * since it would dead-letter the message under its own name.
 */
export function applyQueueLimits(
  definition: Queue | undefined,
  reporter: Reporter,
  clock: Clock,
): Step<Receive> {
  const limit = Number(definition?.arguments['x-delivery-limit'] ?? -1);
  return (next) => (delivery) => {
    const { routing, member } = delivery.findings;
    if (!routing) return next(delivery);
    const park = (reason: string): ReturnType<Receive> =>
      next(delivery.with({ fault: { error: new Error(reason) } }));
    if (clock.now() > (routing.expiresAt ?? Infinity)) {
      // Even if the queue states no dead-letter exchange, since a policy may give it one.
      if (!delivery.isRequest) return park('It expired in its partition.');
      reporter.note(delivery, 'expired in its partition, and was dropped.', 'debug');
      return DONE;
    }
    // Infinite where the broker has not counted.
    const deliveries = deliveriesOf(member?.pack ?? delivery);
    return limit >= 0 && deliveries > limit && deliveries < Infinity
      ? park(`It was redelivered more often than the queue's delivery limit of ${limit}.`)
      : next(delivery);
  };
}
