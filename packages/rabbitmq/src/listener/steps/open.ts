import { Delivery } from '../../delivery/delivery.js';
import { DONE, RETURNED, type Outcome, type Step } from '../../delivery/step.js';
import { postProcess, type Message, type MessagePostProcessor } from '../../message/message.js';
import { isPack, unpack } from '../../message/pack.js';
import { isThenable } from '../../support/maybe-promise.js';

/** Runs the post-processors, and passes on each member of a pack as a delivery of its own. */
export function open(processors: readonly MessagePostProcessor[]): Step {
  return (next) => (delivery) => {
    let members: Message[] | undefined;
    try {
      delivery.content = postProcess(delivery.message, processors);
      if (isPack(delivery.content)) members = unpack(delivery.content);
    } catch (error) {
      delivery.unreadable = error;
    }
    if (!members) return next(delivery);

    const { exchange, routingKey, redelivered, deliveryTag } = delivery.message;
    const pack = { begun: false, message: delivery.message };
    const outcomes = members.map(({ body, properties }) => {
      const member = new Delivery(delivery.source, {
        body,
        properties,
        exchange,
        routingKey,
        redelivered,
        deliveryTag,
      });
      member.pack = pack;
      return next(member);
    });
    return outcomes.some(isThenable)
      ? Promise.all(outcomes as Promise<Outcome>[]).then(outcomeOfAll)
      : outcomeOfAll(outcomes as Outcome[]);
  };
}

function outcomeOfAll(outcomes: Outcome[]): Outcome {
  return outcomes.every(({ kind }) => kind === 'done') ? DONE : RETURNED;
}
