// Where a delivery meets the gate: before it is opened, before its key's turn, and just before the handler.
// Each attempt's own permit is asked for by the retry step.
import type { Delivery } from '../../delivery/delivery.js';
import { readKey, type KeyFunction } from '../../delivery/key.js';
import { REQUEUED, type Receive, type Step } from '../../delivery/step.js';
import type { Gate } from '../../delivery/gate/gate.js';
import { whenLoopIsFree } from '../../support/event-loop.js';

/** Holds back a delivery that costs something to open, and those behind it, until the gate has a use for it. */
export function deferOpening(gate: Gate, isCostly: (delivery: Delivery) => boolean): Step<Receive> {
  return (next) => (delivery) =>
    !delivery.findings.fault && (isCostly(delivery) || gate.hasUnopened)
      ? gate.openWhenReady(delivery, next)
      : next(delivery);
}

export function keepOrder(gate: Gate, keyOf: KeyFunction | undefined): Step<Receive> {
  return (next) => (delivery) => {
    let key: string;
    try {
      delivery.assertReadable();
      key = keyOf ? readKey(delivery, keyOf, 'ordered') : '';
    } catch (error) {
      return next(delivery.with({ fault: { error } }));
    }
    return gate.inOrder(key, delivery, next);
  };
}

/** Calls the handler if the permit still holds. */
export const usePermit: Step = (next) => (delivery, attempt) =>
  whenLoopIsFree(() => (attempt.permit?.use() === false ? REQUEUED : next(delivery, attempt)));
