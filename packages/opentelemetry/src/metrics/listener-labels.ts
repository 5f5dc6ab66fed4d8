import type { Attributes } from '@opentelemetry/api';
import { connectionOf, DESTINATION, LISTENER, stableName } from '../conventions.js';
import { bounded } from './bounded.js';

export type ListenerLabels = (listener: {
  listenerId: string;
  queue: string;
  connection?: string;
}) => Attributes;

/** Returns the function that gives a listener's attributes, with a bounded number of values. */
export function listenerLabels(): ListenerLabels {
  const [queues, listeners] = [bounded(500), bounded(500)];
  return ({ listenerId, queue, connection }) => ({
    ...connectionOf(connection),
    [DESTINATION]: queues(stableName(queue)),
    // The id of a listener on several queues ends in the queue's name.
    [LISTENER]: listeners(listenerId.replace(queue, stableName)),
  });
}
