import { readKey, type KeyFunction } from '../../delivery/key.js';
import { RETURNED, type Step } from '../../delivery/step.js';
import { KeyedQueue } from '../../support/keyed-queue.js';

/** Starts a delivery only when the one before it with the same key has ended, retries and parking included. */
export function keepOrder(keyOf: KeyFunction | undefined): Step {
  const queue = new KeyedQueue();
  return (next) => (delivery) => {
    let key = '';
    try {
      if (keyOf) key = readKey(delivery, keyOf, 'ordered');
    } catch (error) {
      delivery.unreadable = error;
    }
    // Once one delivery has been handed back, no later one may run before it.
    return queue.run(key, () => (delivery.source.accepting ? next(delivery) : RETURNED));
  };
}
