import { createHash } from 'node:crypto';
import type { Declarer } from '../admin/declarer.js';
import type { Delivery } from '../delivery/delivery.js';
import { failedForGood, RETURNED, type Handle, type Outcome, type Step } from '../delivery/step.js';
import { Header } from '../message/headers.js';
import type { Outbox } from '../publishing/outbox.js';
import { Changes } from '../support/changes.js';
import { KeyedQueue } from '../support/keyed-queue.js';
import { ignore } from '../support/maybe-promise.js';
import { endsWithin } from '../support/time.js';
import type { Queue } from '../topology/queue.js';
import { crashTally } from './helper-queues.js';
import type { SuspectLock } from './suspect-lock.js';

const SUSPECT_AFTER_DELIVERIES = 2;
const CRASHES_TO_PARK = 4;
const TALLY_TIMEOUT = 2000;

interface GuardedBroker {
  readonly canPublish: boolean;
  readonly declarer: Declarer;
  readonly listenerOutbox: Outbox;
  readonly suspects: SuspectLock;
  whenReady(): Promise<void>;
}

/**
 * Parks a message that keeps killing the process. A delivery count cannot convict, since every restart raises
 * it for all prefetched messages. So a much-delivered message gets a mark on the broker before it starts, which
 * is wiped when it ends in any way. A mark that survives is a crash, and a marked message runs alone.
 */
export function guardAgainstCrashes(broker: GuardedBroker, queue: string): Step {
  const twins = new KeyedQueue();
  const changes = new Changes();
  let runningAlone = 0;

  // The tally only sharpens the guard: a broker that cannot keep it must not stop the message.
  const readMarks = (tally: Queue): Promise<number | undefined> =>
    broker.declarer
      .call('A crash tally', async (channel) => (await channel.declareQueue(tally.name, tally)).messageCount)
      .catch(() => undefined);
  const mark = async ({ name }: Queue): Promise<unknown> => {
    const message = {
      exchange: '',
      routingKey: name,
      body: Buffer.alloc(0),
      properties: { deliveryMode: 2 },
    };
    return broker.canPublish && endsWithin(TALLY_TIMEOUT, broker.listenerOutbox.send(message, 'mark'));
  };
  const wipe = async ({ name }: Queue): Promise<unknown> => {
    const wiped = broker
      .whenReady()
      .then(() => broker.declarer.call('A crash tally', (it) => it.deleteQueue(name)));
    return endsWithin(TALLY_TIMEOUT, wiped.catch(ignore));
  };

  async function runMarked(next: Handle, delivery: Delivery, tally: Queue): Promise<Outcome> {
    const { source } = delivery;
    const marks = await readMarks(tally);
    if (marks === undefined) return source.accepting ? next(delivery) : RETURNED;
    if (marks >= CRASHES_TO_PARK && deliveriesOf(delivery) >= CRASHES_TO_PARK + SUSPECT_AFTER_DELIVERIES) {
      await wipe(tally);
      return failedForGood(
        new Error(`The process died ${marks} times in a row while it was handling this message.`),
      );
    }

    const alone = marks > 0;
    if (alone) runningAlone++;
    const endTurn = await broker.suspects.take(alone, source.stopping);
    // A handler that outlives its channel has not crashed, and may never end.
    const pardon = (): void => void wipe(tally);
    try {
      if (!source.accepting) return RETURNED;
      await mark(tally);
      source.lost.addEventListener('abort', pardon);
      const outcome = source.accepting ? await next(delivery) : RETURNED;
      await wipe(tally);
      return outcome;
    } finally {
      source.lost.removeEventListener('abort', pardon);
      endTurn();
      if (alone) runningAlone--;
      changes.notify();
    }
  }

  async function runAfterSuspect(next: Handle, delivery: Delivery): Promise<Outcome> {
    await changes.until(() => runningAlone === 0, delivery.source.stopping);
    return delivery.source.accepting ? next(delivery) : RETURNED;
  }

  return (next) => (delivery) => {
    if (!delivery.message.redelivered || deliveriesOf(delivery) < SUSPECT_AFTER_DELIVERIES) {
      return runningAlone === 0 ? next(delivery) : runAfterSuspect(next, delivery);
    }
    const { body, properties } = delivery.message;
    const fingerprint = createHash('sha256').update(`${properties.messageId}\n`).update(body).digest('hex');
    // Equal messages share a tally, and would take each other's marks for crashes.
    return twins.run(fingerprint, () => runMarked(next, delivery, crashTally(queue, fingerprint)));
  };
}

/** Earlier deliveries of a redelivered message. A classic queue does not count them, so they may be any number. */
function deliveriesOf({ message }: Delivery): number {
  const count = message.properties.headers?.[Header.deliveryCount];
  return typeof count === 'number' ? count : Infinity;
}
