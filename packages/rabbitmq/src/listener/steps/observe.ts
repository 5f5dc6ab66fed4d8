import type { Step } from '../../delivery/step.js';
import type { ListenerStatus } from '../../monitoring/events.js';
import type { Instrumentation } from '../../monitoring/instrumentation.js';

/** Shows each attempt to the app's instrumentation. */
export function observeAttempts(
  instrumentation: Instrumentation,
  { id: listenerId, queue, connection }: Pick<ListenerStatus, 'id' | 'queue' | 'connection'>,
): Step {
  return (next) => (delivery) => {
    const { content, history, attempt } = delivery;
    const { exchange, routingKey } = history;
    const { body, properties } = content;
    return instrumentation.attempt(
      { connection, listenerId, queue, exchange, routingKey, attempt, body, properties, delivery },
      () => next(delivery),
    );
  };
}
