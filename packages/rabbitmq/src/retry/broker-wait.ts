import { viaHelper, type HelperBroker, type HelperQueue } from '../admin/helper-queue.js';
import type { Delivery } from '../delivery/delivery.js';
import type { Reporter } from '../delivery/reporter.js';
import { addressed } from '../message/message.js';
import type { Publisher } from '../publishing/publisher.js';
import { messageOf } from '../support/errors.js';
import { failedCopy, isIncomplete, type Processors } from './failed-copy.js';
import { retryQueue } from './helper-queues.js';

/** Says whether the broker now holds a copy that will come back after `wait`, with `failures` attempts used. */
export type WaitInBroker = (delivery: Delivery, failures: number, wait: number) => Promise<boolean>;

interface WaitingBroker extends HelperBroker {
  readonly canPublish: boolean;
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
    const { listenerPublisher } = broker;
    try {
      const copy = failedCopy(delivery, failures, processors);
      if (isIncomplete(copy)) return false;
      delivery.source.expectSoon?.(delivery);
      const address = { exchange: helper.queue.name, routingKey: delivery.history.routingKey };
      await viaHelper(broker, helper, () =>
        listenerPublisher.send(addressed(address, copy), 'retry', true, delivery),
      );
      return true;
    } catch (error) {
      reporter.note(delivery, `waits in the process, since its retry queue failed: ${messageOf(error)}`);
      return false;
    }
  };
}
