import type { Delivery } from '../delivery/delivery.js';
import type { Reporter } from '../delivery/reporter.js';
import { addressed, type MessagePostProcessor } from '../message/message.js';
import type { HelperQueue, Outbox } from '../publishing/outbox.js';
import { failedCopy, isIncomplete } from './failed-copy.js';
import { retryQueue } from './helper-queues.js';
import type { RetryParts } from './retry-step.js';

interface WaitingBroker {
  readonly canPublish: boolean;
  readonly listenerOutbox: Outbox;
  readonly options: { template: { beforeSendPostProcessors: readonly MessagePostProcessor[] } };
}

/** Sends a copy to a retry queue. Where that cannot be done, the delivery waits in the process instead. */
export function brokerWait(
  broker: WaitingBroker,
  queue: string,
  reporter: Reporter,
): RetryParts['waitInBroker'] {
  const helpers = new Map<number, HelperQueue>();
  return async (delivery: Delivery, wait: number) => {
    // During an alarm, waiting for the copy's confirm would keep the queue from draining.
    if (!broker.canPublish) return false;
    const helper = helpers.get(wait) ?? retryQueue(queue, wait);
    helpers.set(wait, helper);
    const { listenerOutbox, options } = broker;
    try {
      const copy = failedCopy(delivery, options.template.beforeSendPostProcessors);
      if (isIncomplete(copy)) return false;
      delivery.source.expectSoon?.(delivery);
      const address = { exchange: helper.queue.name, routingKey: delivery.history.routingKey };
      await listenerOutbox.viaHelper(helper, () =>
        listenerOutbox.send(addressed(address, copy), 'retry', true, delivery),
      );
      return true;
    } catch (error) {
      reporter.logFailure('warn', delivery, error, 'and waits in the process, since its retry queue failed');
      return false;
    }
  };
}
