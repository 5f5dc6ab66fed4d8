import { Header, isRabbitError, routeMessage, type AddressedMessage } from 'nestjs-warren';
import { parseHelperName, type Broker } from '../../../rabbitmq/src/internal.js';
import type { DeadLetter } from '../dead-letter.js';
import type { RetireOptions } from '../options.js';
import { scan } from '../reading/scan.js';
import type { Inventory } from './inventory.js';

/** Counts the delayed messages that would reach no queue without this one. */
export async function countDelayed(
  broker: Broker,
  queue: string,
  { vhost, notes }: Inventory,
  { maxUnacked, signal, onProgress }: RetireOptions,
): Promise<number> {
  let count = 0;
  const visit = ({ properties }: DeadLetter): void => {
    const address = properties.headers?.[Header.delay] as Partial<AddressedMessage> | undefined;
    const { exchange, routingKey = '' } = address ?? {};
    if (exchange === '') count += Number(routingKey === queue);
    else if (exchange !== undefined) {
      const targets = routeMessage(vhost.routes, exchange, routingKey, address?.properties?.headers);
      count += Number(targets.size === 1 && targets.has(queue));
    }
  };
  const names = vhost.queues.map(({ name }) => name).filter(holdsDelayed);
  // A message moves on to ever shorter waits.
  const waitOf = (name: string): number => parseHelperName(name)?.number ?? 0;
  for (const name of names.sort((a, b) => waitOf(b) - waitOf(a))) {
    if (!(await broker.declarer.queueInfo(name))?.messageCount) continue;
    await scan(broker, name, { maxUnacked, signal, onProgress }, { visit }).catch((error: unknown) => {
      // Another group's, which this user may not read.
      if (!isRabbitError(error, 'ACCESS_REFUSED') || !error.cause) throw error;
      notes.push(`The delayed messages in "${name}" were not looked at. ${error.message}`);
    });
  }
  return count;
}

function holdsDelayed(name: string): boolean {
  const { kind, owner = '' } = parseHelperName(name) ?? {};
  return kind === 'delay' || kind === 'delayBucket' || (kind === 'retry' && holdsDelayed(owner));
}
