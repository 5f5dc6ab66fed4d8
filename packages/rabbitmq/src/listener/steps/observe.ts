import type { ListenerName } from '../../delivery/listener-state.js';
import type { Step } from '../../delivery/step.js';
import type { Instrumentation } from '../../monitoring/instrumentation.js';

/** Shows each attempt to the app's instrumentation. */
export function observeAttempts(
  instrumentation: Instrumentation,
  { id: listenerId, queue, connection }: ListenerName,
): Step {
  return (next) => (delivery, attempt) => {
    const { content, history } = delivery;
    const { exchange, routingKey } = history;
    const { body, properties } = content;
    return instrumentation.attempt(
      {
        connection,
        listenerId,
        queue,
        exchange,
        routingKey,
        attempt: attempt.number,
        body,
        properties,
        delivery,
      },
      () => next(delivery, attempt),
    );
  };
}
