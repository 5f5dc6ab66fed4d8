import type { ListenerState } from '../../delivery/listener-state.js';
import { endsWithin } from '../../support/time.js';
import type { Consumer } from '../consumer.js';
import { idleChecks } from '../subscription/supervision.js';

const INTERVAL = 1000;
const CHECKS = 2;
const BLOCKED_AFTER = 60_000;

/**
 * The broker stops a partition's deliveries when another instance is to get it, and hands it over once all are acked.
 * A message that keeps failing would then hold up every key of the partition. So a consumer that has room and is
 * passed over finishes its running handlers, and hands the rest back.
 */
export async function handOverWhenPassedOver(consumer: Consumer, state: ListenerState): Promise<void> {
  const hasRoom = (): boolean => consumer.unsettled > 0 && consumer.unsettled < consumer.prefetch;
  let checks = 0;
  for await (const queue of idleChecks(consumer, INTERVAL, hasRoom)) {
    checks = queue?.messageCount ? checks + 1 : 0;
    if (checks === CHECKS) break;
  }
  if (!consumer.accepting) return;
  const renewed = consumer.renew();
  if (await endsWithin(BLOCKED_AFTER, renewed)) return;
  const reason = `partition ${consumer.partition} cannot be handed over, since a handler has run for over ${BLOCKED_AFTER / 1000} s.`;
  state.raise(renewed, { state: 'blocked', reason });
  await renewed;
  state.clear(renewed);
}
