import { isObservable, lastValueFrom } from 'rxjs';
import type { Delivery } from '../../delivery/delivery.js';
import { DONE, failed, failedForGood, type Attempt, type Handle, type Outcome } from '../../delivery/step.js';
import { hasRules } from '../../message/payload/class-validator.js';
import { bindPayload, type PayloadTarget } from '../../message/payload/payload-binding.js';
import { whenLoopIsFree } from '../../support/event-loop.js';
import { isThenable, type MaybePromise } from '../../support/maybe-promise.js';
import type { Endpoint } from './endpoint.js';

/** Decodes a delivery, and makes its payload what `target` asks for. */
function readPayload(delivery: Delivery, target: PayloadTarget, list = false): MaybePromise<unknown> {
  return bindPayload(delivery.decode(target.type), target, list);
}

/** Says in words what checks a payload: its schema, its class's rules, or else only `pipes`. */
export function validationOf({ type, schema }: PayloadTarget, pipes = false): string {
  if (schema) return `a ${schema['~standard'].vendor} schema`;
  if (type && hasRules(type)) return `the rules of ${type.name}`;
  if (pipes) return 'only its pipes';
  return type && !(type.name in globalThis) ? `none, as ${type.name} has no rules` : 'none';
}

/** A handler's second argument: its context, or for a batch the list of them. */
export function contextOf(delivery: Delivery, attempt: Attempt): unknown {
  const { batch, signal, transaction } = attempt;
  return (
    batch?.map((it) => it.delivery.context({ ...it.attempt, signal, transaction })) ??
    delivery.context(attempt)
  );
}

export const payloadsOf = ({ batch }: Attempt): unknown[] | undefined => batch?.map(({ payload }) => payload);

/** Waits for whatever a handler returned. An observable does its work only when it is subscribed to. */
export function outcomeOf(result: unknown): MaybePromise<Outcome> {
  if (result === undefined) return DONE;
  if (isThenable(result)) return Promise.resolve(result).then(outcomeOf, failed);
  if (isObservable(result)) return lastValueFrom(result, { defaultValue: undefined }).then(outcomeOf, failed);
  return { kind: 'done', result };
}

/** Calls a handler after validation or guards have waited. If it must wait for the event loop too, a stop still holds. */
export function callWhenFree<T>(
  { source }: Delivery,
  { permit }: Attempt,
  call: () => MaybePromise<T>,
): MaybePromise<T> {
  return whenLoopIsFree(call, () => {
    if (permit?.use() === false) throw source.stopping.reason ?? source.lost.reason;
  });
}

/** The endpoint of a plain function of payload and context. A payload that cannot be read fails for good. */
export function functionEndpoint(
  handler: (payload: never, context: never) => unknown,
  target: PayloadTarget,
  list = false,
): Endpoint {
  const call = (payload: unknown, delivery: Delivery, attempt: Attempt): MaybePromise<Outcome> => {
    try {
      return outcomeOf(handler(payload as never, contextOf(delivery, attempt) as never));
    } catch (error) {
      return failed(error);
    }
  };
  const invoke: Handle = (delivery, attempt) => {
    let payload: unknown;
    try {
      payload = payloadsOf(attempt) ?? readPayload(delivery, target, list);
    } catch (error) {
      return failedForGood(error);
    }
    return isThenable(payload)
      ? (payload as Promise<unknown>)
          .then((it) => callWhenFree(delivery, attempt, () => call(it, delivery, attempt)), failedForGood)
          .catch(failed)
      : call(payload, delivery, attempt);
  };
  return {
    invoke,
    readMember: (delivery) => readPayload(delivery, target),
    validation: () => validationOf(target),
    handlers: [{ payload: target, list }],
  };
}
