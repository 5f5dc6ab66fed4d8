import { createHash } from 'node:crypto';
import type { Declarer } from '../admin/declarer.js';
import type { Message } from '../message/message.js';
import type { Outbox } from '../publishing/outbox.js';
import { endsWithin } from '../support/time.js';
import type { Queue } from '../topology/queue.js';
import { tallyQueue } from './helper-queues.js';

const PATIENCE = 2000;

export interface TallyBroker {
  readonly canPublish: boolean;
  readonly declarer: Declarer;
  readonly listenerOutbox: Outbox;
  whenReady(): Promise<void>;
  finishBeforeClose(chore: Promise<unknown>): Promise<void>;
}

/** The marks of one message, kept on the broker. Nothing here rejects: a broker in trouble must not stop the message. */
export class CrashTally {
  readonly queue: Queue;

  constructor(
    private readonly broker: TallyBroker,
    source: string,
    { body, properties }: Message,
  ) {
    const fingerprint = createHash('sha256').update(`${properties.messageId}\n`).update(body).digest('hex');
    this.queue = tallyQueue(source, fingerprint);
  }

  /** Nothing if the broker cannot keep a tally. */
  count(): Promise<number | undefined> {
    const { queue } = this;
    return this.broker.declarer
      .call('A crash tally', async (channel) => (await channel.declareQueue(queue.name, queue)).messageCount)
      .catch(() => undefined);
  }

  async mark(): Promise<void> {
    const { canPublish, listenerOutbox } = this.broker;
    const mark = {
      exchange: '',
      routingKey: this.queue.name,
      body: Buffer.alloc(0),
      properties: { deliveryMode: 2 },
    };
    if (canPublish) await endsWithin(PATIENCE, listenerOutbox.send(mark, 'mark'));
  }

  wipe(): Promise<void> {
    const { broker, queue } = this;
    const wiped = broker
      .whenReady()
      .then(() => broker.declarer.call('A crash tally', (it) => it.deleteQueue(queue.name)));
    return broker.finishBeforeClose(endsWithin(PATIENCE, wiped));
  }
}
