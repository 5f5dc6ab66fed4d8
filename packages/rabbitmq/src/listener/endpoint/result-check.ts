import { titleOf, type MessageContract } from '../../contract/message-contract.js';
import { checkPayload, type Checked } from '../../contract/payload-check.js';
import type { Delivery } from '../../delivery/delivery.js';
import { afterCheck, type Outcome } from '../../delivery/step.js';
import { andThen, type MaybePromise } from '../../support/maybe-promise.js';
import type { Endpoint } from './endpoint.js';

/** Checks what a handler returns, as `publish` would: a reply by `contract`, and any other result by its `@SendTo`. */
export function checkingResults(endpoint: Endpoint, contract: MessageContract | undefined): Endpoint {
  const [destination] = endpoint.destinations ?? [];
  if (!contract?.reply && !destination?.contract) return endpoint;

  function check(delivery: Delivery, result: unknown): MaybePromise<Checked> | undefined {
    const { converter } = delivery.source;
    if (delivery.isRequest) {
      if (!contract?.reply) return undefined;
      const context = { routingKey: '', request: delivery.content };
      const subject = (): string => `The reply to ${titleOf(contract)}`;
      return checkPayload(result ?? null, contract.reply, converter, context, subject).checked;
    }
    const next = destination?.contract;
    if (!next || result === undefined || result === null) return undefined;
    const context = { routingKey: destination.routingKey, type: next.name };
    return checkPayload(result, next, converter, context, () => `The result for ${titleOf(next)}`).checked;
  }

  function checkOutcome(delivery: Delivery, outcome: Outcome): MaybePromise<Outcome> {
    if (outcome.kind !== 'done') return outcome;
    return afterCheck(
      () => check(delivery, outcome.result),
      (checked) => (checked ? { kind: 'done', result: checked.payload } : outcome),
    );
  }

  return {
    ...endpoint,
    invoke: (delivery, attempt) =>
      andThen(endpoint.invoke(delivery, attempt), (outcome) => checkOutcome(delivery, outcome)),
  };
}
