import { isRabbitError, Queue, RabbitError, type DriverChannel } from 'nestjs-warren';
import {
  explainRefusal,
  HelperName,
  ignore,
  isInExclusiveUse,
  ReplyCode,
  replyCodeOf,
  truncate,
  type Broker,
} from '../../../rabbitmq/src/internal.js';
import { isUnused } from '../waiting.js';

/** Leaves room for the lock's suffix. */
const LONGEST_NAME = 240;

/**
 * Runs `work` as the only reader of a queue. Two readers would each miss what the other holds. The lock is an
 * exclusive queue, so it goes with a process that is killed.
 */
export async function withReadLock<T>(broker: Broker, queue: string, work: () => Promise<T>): Promise<T> {
  const lock = new Queue(HelperName.lock(truncate(queue, LONGEST_NAME)), { exclusive: true });
  await broker.whenReady();
  const channel = await broker.consuming.openChannel();
  try {
    if (await acquire(channel, lock, queue))
      return await work().finally(() => channel.deleteQueue(lock.name).catch(ignore));
    // Asking about another connection's exclusive queue is refused.
    const isLocked = await broker.declarer
      .queueInfo(lock.name)
      .then(Boolean, (error: unknown) => isRabbitError(error, 'TOPOLOGY_MISMATCH'));
    if (isLocked) throw busy(queue);
    if (await isUnused(broker, queue)) return await work();
    throw busy(
      queue,
      `If its consumer is an app, the user needs configure and read permission on "${lock.name}".`,
    );
  } finally {
    await channel.close();
  }
}

/** False if the user may not have the lock. */
async function acquire(channel: DriverChannel, lock: Queue, queue: string): Promise<boolean> {
  try {
    await channel.declareQueue(lock.name, lock);
    // The queue keeps other connections out, and the consumer other calls on this one.
    await channel.consume(lock.name, { exclusive: true }, ignore);
    return true;
  } catch (error) {
    const code = replyCodeOf(error);
    if (code === undefined) throw explainRefusal(error, `Queue "${queue}"`);
    if (code !== ReplyCode.accessRefused || isInExclusiveUse(error)) throw busy(queue);
    return false;
  }
}

const busy = (queue: string, advice = ''): RabbitError =>
  new RabbitError(
    'ACCESS_REFUSED',
    `Queue "${queue}" has another reader. Try again when that one has finished. ${advice}`.trim(),
  );
