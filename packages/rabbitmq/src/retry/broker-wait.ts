import { viaHelper, type HelperBroker, type HelperQueue } from '../admin/helper-queue.js';
import type { Connection } from '../connection/connection.js';
import type { Delivery } from '../delivery/delivery.js';
import type { Reporter } from '../delivery/reporter.js';
import { addressed, type AddressedMessage } from '../message/message.js';
import type { Publisher } from '../publishing/publisher.js';
import { isRabbitError, messageOf } from '../support/errors.js';
import { failedCopy, isIncomplete, type Processors } from './failed-copy.js';
import { retryQueue } from './helper-queues.js';

/** Says whether the broker now holds a copy that will come back after `wait`, with `failures` attempts used. */
export type WaitInBroker = (delivery: Delivery, failures: number, wait: number) => Promise<boolean>;

interface WaitingBroker extends HelperBroker {
  readonly canPublish: boolean;
  readonly publishing: Connection;
  readonly listenerPublisher: Publisher;
}

/** Sends a copy to a retry queue that leads to `returnTo`. Where that cannot be done, the delivery waits in the process instead. */
export function brokerWait(
  broker: WaitingBroker,
  returnTo: string,
  processors: Processors,
  reporter: Reporter,
): WaitInBroker {
  const helpers = new Map<number, HelperQueue>();
  return async (delivery, failures, wait) => {
    // During an alarm, waiting for the copy's confirm would keep the queue from draining.
    if (!broker.canPublish) return false;
    const helper = helpers.get(wait) ?? retryQueue(returnTo, wait);
    helpers.set(wait, helper);
    if (broker.failingHelpers.shouldAvoid(helper.queue.name)) return false;
    try {
      const copy = failedCopy(delivery, failures, processors);
      if (isIncomplete(copy)) return false;
      delivery.source.expectSoon?.(delivery);
      const address = { exchange: helper.queue.name, routingKey: delivery.history.routingKey };
      await viaHelper(broker, helper, () => sendOnce(broker, addressed(address, copy), delivery));
      return true;
    } catch (error) {
      const why = isRabbitError(error, 'ABORTED')
        ? `"${helper.queue.name}" had not confirmed the copy when the connection ended.`
        : messageOf(error);
      reporter.note(delivery, `waits in the process, since its retry queue failed: ${why}`);
      return false;
    }
  };
}

/** A copy that is never confirmed gets its connection replaced, and a resend would do the same to the next one. */
function sendOnce(broker: WaitingBroker, copy: AddressedMessage, delivery: Delivery): Promise<void> {
  const terms = { purpose: 'retry', mandatory: true, signal: broker.publishing.lost } as const;
  return broker.listenerPublisher.send(copy, terms, delivery);
}
