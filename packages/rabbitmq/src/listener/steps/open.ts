import { Delivery } from '../../delivery/delivery.js';
import { DONE, REQUEUED, type Outcome, type Receive, type Step } from '../../delivery/step.js';
import { postProcess, type MessagePostProcessor } from '../../message/message.js';
import { chosenMember, isPack, unpack } from '../../message/pack.js';
import { standsFor } from '../../message/routed.js';
import { deferred, isThenable } from '../../support/maybe-promise.js';

/** Runs the post-processors. A pack becomes a list of its members, each a delivery of its own. */
export function opened(
  delivery: Delivery,
  processors: readonly MessagePostProcessor[],
): Delivery | Delivery[] {
  const { source, message, findings, receivedAt } = delivery;
  if (findings.fault) return delivery;
  try {
    const content = postProcess(message, processors);
    const pack = content === message ? delivery : delivery.with({ content });
    if (!isPack(content)) return pack;

    const { exchange, routingKey, redelivered, deliveryTag } = message;
    const end = deferred<Outcome>();
    const { suspicion, routing } = findings;
    const chosen = chosenMember(content);
    const members = unpack(content).map(({ body, properties }, place) => {
      const member = { pack, index: chosen ?? place, end };
      const own = { body, properties, exchange, routingKey, redelivered, deliveryTag };
      return new Delivery(source, own, { member, suspicion, routing }, receivedAt);
    });
    return routing ? members.filter((_, place) => standsFor(routing, chosen ?? place)) : members;
  } catch (error) {
    return delivery.with({ fault: { error } });
  }
}

/** Passes on what `opened` gives. A pack is done when all its members are. */
export function open(processors: readonly MessagePostProcessor[]): Step<Receive> {
  return (next) => (delivery) => {
    const members = opened(delivery, processors);
    if (!Array.isArray(members)) return next(members);
    const outcomes = members.map((member) => next(member));
    const outcome = outcomes.some(isThenable)
      ? Promise.all(outcomes as Promise<Outcome>[]).then(outcomeOfAll)
      : outcomeOfAll(outcomes as Outcome[]);
    members[0]?.findings.member?.end.resolve(outcome);
    return outcome;
  };
}

export function outcomeOfAll(outcomes: Outcome[]): Outcome {
  return outcomes.every(({ kind }) => kind === 'done') ? DONE : REQUEUED;
}
