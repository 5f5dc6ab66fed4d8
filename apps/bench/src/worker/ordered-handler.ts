import { setTimeout as sleep } from 'node:timers/promises';
import { indexOf, type Order } from '../work/orders.js';
import { fail, type Tally } from './tally.js';

/** A handler that fails the run if an order passes one with the same key, or runs beside it. */
export function orderedHandler(
  keyOf: (order: Order) => unknown,
  time: number | undefined,
  tally: Tally,
): (order: Order) => Promise<void> {
  const latest = new Map<unknown, number>();
  const busy = new Set<unknown>();
  return async (order) => {
    const key = keyOf(order);
    if (busy.has(key) || order.number < (latest.get(key) ?? 0))
      fail(`Order ${order.number} is out of order.`);
    latest.set(key, order.number);
    busy.add(key);
    if (time) await sleep(time);
    busy.delete(key);
    tally.add(indexOf(order));
  };
}
