import { isObservable, lastValueFrom } from 'rxjs';
import type { Delivery } from '../delivery/delivery.js';
import { DONE, failed, failedForGood, type Handle, type Outcome } from '../delivery/step.js';
import { hasRules } from '../message/class-validator.js';
import { bindPayload, type PayloadTarget } from '../message/payload-binding.js';
import { isThenable, type MaybePromise } from '../support/maybe-promise.js';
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
export function contextOf(delivery: Delivery): unknown {
  const { batch, signal } = delivery;
  return batch ? batch.members.map((member) => ({ ...member.context(), signal })) : delivery.context();
}

/** Waits for whatever a handler returned. An observable does its work only when it is subscribed to. */
export function outcomeOf(result: unknown): MaybePromise<Outcome> {
  if (result === undefined) return DONE;
  if (isThenable(result)) return Promise.resolve(result).then(outcomeOf, failed);
  if (isObservable(result)) return lastValueFrom(result, { defaultValue: undefined }).then(outcomeOf, failed);
  return { kind: 'done', result };
}

/** The endpoint of a plain function of payload and context. A payload that cannot be read fails for good. */
export function functionEndpoint(
  handler: (payload: never, context: never) => unknown,
  target: PayloadTarget,
  list = false,
): Endpoint {
  const call = (payload: unknown, delivery: Delivery): MaybePromise<Outcome> => {
    try {
      return outcomeOf(handler(payload as never, contextOf(delivery) as never));
    } catch (error) {
      return failed(error);
    }
  };
  const invoke: Handle = (delivery) => {
    let payload: unknown;
    try {
      payload = delivery.batch?.payloads ?? readPayload(delivery, target, list);
    } catch (error) {
      return failedForGood(error);
    }
    return isThenable(payload)
      ? (payload as Promise<unknown>).then((it) => call(it, delivery), failedForGood)
      : call(payload, delivery);
  };
  return {
    invoke,
    readMember: (delivery) => readPayload(delivery, target),
    validation: () => validationOf(target),
  };
}
