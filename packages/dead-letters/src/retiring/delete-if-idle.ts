import { isRabbitError, Queue, type Binding, type ReceivedMessage } from 'nestjs-warren';
import {
  deferred,
  endsWithin,
  explainRefusal,
  type Broker,
  type QueueDefinition,
} from '../../../rabbitmq/src/internal.js';
import { sendCopy, replacementCopy } from '../copies.js';
import { pollUntil } from '../waiting.js';

const CANCEL_TIMEOUT = 10_000;
const COUNT_TIMEOUT = 1000;

/** Deletes a queue unless it has got a message or a consumer since it was checked. If it has, says so. */
export async function deleteIfIdle(
  broker: Broker,
  name: string,
  definition: QueueDefinition,
  bindings: Binding[],
): Promise<string | undefined> {
  const obstacle = await (definition.type === 'quorum'
    ? deleteWatched(broker, name, definition, bindings)
    : deleteClassic(broker, name));
  if (obstacle) return `Queue "${name}" ${obstacle}`;
  broker.topology.remove('queue', name);
  broker.declarer.forget(name);
  return undefined;
}

const IN_USE = 'has just got a message or a consumer.';

async function deleteClassic({ declarer }: Broker, name: string): Promise<string | undefined> {
  try {
    await declarer.call(`Queue "${name}"`, (channel) => channel.deleteQueue(name, true));
    return undefined;
  } catch (error) {
    if (isRabbitError(error, 'TOPOLOGY_MISMATCH')) return IN_USE;
    throw error;
  }
}

/** A quorum queue cannot be deleted on a condition. So a consumer catches what arrives up to the last moment. */
async function deleteWatched(
  broker: Broker,
  name: string,
  definition: QueueDefinition,
  bindings: Binding[],
): Promise<string | undefined> {
  const { declarer } = broker;
  const subject = `Queue "${name}"`;
  const caught: ReceivedMessage[] = [];
  const cancelled = deferred();
  const sendBack = (): Promise<unknown> =>
    Promise.all(caught.map((it) => sendCopy(broker, name, replacementCopy(it, name, name))));
  const channel = await broker.consuming.openChannel();
  try {
    await channel.consume(name, {}, (message) => (message ? caught.push(message) : cancelled.resolve()));
    const isAlone = await pollUntil(
      COUNT_TIMEOUT,
      async () => (await channel.checkQueue(name)).consumerCount === 1,
    );
    if (!isAlone || caught.length > 0) {
      await channel.cancel();
      // Putting them back would count against a delivery limit.
      if (caught.length === 0 || definition.arguments['x-delivery-limit'] !== 0) return IN_USE;
      await sendBack();
      channel.ack((caught.at(-1) as ReceivedMessage).deliveryTag, true);
      return IN_USE;
    }

    const dropped = await declarer.call(subject, (it) => it.deleteQueue(name));
    await endsWithin(CANCEL_TIMEOUT, cancelled.promise);
    if (caught.length + dropped === 0) return undefined;
    const again = new Queue(name, { arguments: definition.arguments, noDefaultArguments: true });
    await declarer.call(subject, (it) => it.declareQueue(name, again));
    await sendBack();
    for (const binding of bindings) await declarer.call(subject, (it) => it.bind(binding));
    const loss = dropped > 0 ? ` ${dropped} more came too fast to be saved.` : '';
    return `got messages while it was being deleted. It has been declared again, with those ${caught.length} and its bindings.${loss}`;
  } catch (error) {
    throw explainRefusal(error, subject);
  } finally {
    await channel.close();
  }
}
