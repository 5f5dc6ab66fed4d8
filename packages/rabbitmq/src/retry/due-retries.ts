import type { DriverChannel } from '../connection/driver.js';
import type { ListenerState } from '../delivery/listener-state.js';
import { copyForResend } from '../message/copies.js';
import { addressed, type ReceivedMessage } from '../message/message.js';
import type { Publisher } from '../publishing/publisher.js';
import { isRabbitError, messageOf } from '../support/errors.js';
import { backoff, type Clock } from '../support/time.js';
import { dueQueue, returnRoute } from './helper-queues.js';

const PREFETCH = 32;
/** So that the longest pause is below a second. */
const MOST_DOUBLINGS = 4;

/**
 * Moves retries that are due back into a queue with a length limit, as soon as it has room. The broker's own
 * dead-lettering would try a full queue again only after three minutes. `ended` is told if it cannot go on.
 */
export async function returnDueRetries(
  channel: DriverChannel,
  publisher: Publisher,
  queue: string,
  clock: Clock,
  state: ListenerState,
  ended: () => void,
): Promise<void> {
  const [{ name: exchange }] = returnRoute(queue);
  const move = async (message: ReceivedMessage): Promise<void> => {
    for (let refusals = 1; !channel.closed; refusals++) {
      try {
        await publisher.send(
          addressed({ exchange, routingKey: message.routingKey }, copyForResend(message, {})),
          { purpose: 'retry', mandatory: true },
        );
        channel.ack(message.deliveryTag, false);
        break;
      } catch (error) {
        const reason = `a retry cannot return to its queue. ${messageOf(error)}`;
        if (!isRabbitError(error, 'NACKED')) state.raise(message, { state: 'impaired', reason });
        await clock.sleep(backoff(Math.min(refusals, MOST_DOUBLINGS)));
      }
    }
    state.clear(message);
  };
  channel.onClose(ended);
  await channel.consume(dueQueue(queue).name, { prefetch: PREFETCH }, (message) =>
    message ? void move(message) : ended(),
  );
}
