import type { Connection } from '../../connection/connection.js';
import type { Step } from '../../delivery/step.js';
import type { Instrumentation } from '../../monitoring/instrumentation.js';
import type { ListenerPlan } from '../plan/plan.js';

/** Shows each attempt to the app's instrumentation. */
export function observeAttempts(
  instrumentation: Instrumentation,
  { id: listenerId, queue, definition, options }: ListenerPlan,
  consuming: Connection,
): Step {
  const temporary = definition?.temporary;
  return (next) => (delivery, attempt) => {
    const { content, history, message } = delivery;
    const { exchange, routingKey } = history;
    const { body, properties } = content;
    const { connection, node } = consuming.status;
    return instrumentation.attempt(
      {
        connection,
        node,
        listenerId,
        queue,
        temporary,
        exchange,
        routingKey,
        deliveryTag: message.deliveryTag,
        batchSize: options.batch && attempt.permit?.size,
        attempt: attempt.number,
        body,
        properties,
        delivery,
      },
      () => next(delivery, attempt),
    );
  };
}
