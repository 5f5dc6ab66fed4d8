import type { HelperQueue } from '../../admin/helper-queue.js';
import { listQueueNames } from '../../admin/queue-names.js';
import type { Broker } from '../../broker/broker.js';
import { fixedUser } from '../../connection/settings.js';
import type { Containers } from '../../listener/containers.js';
import type { AddressedMessage } from '../../message/message.js';
import type { BrokerOptions } from '../../broker/options/module-options.js';
import { isRabbitError } from '../../support/errors.js';
import { pauseInBackground } from '../../support/time.js';
import { AddressCheck } from './address-check.js';
import { enclose, type Envelope } from './delayed-message.js';
import { DelayListener } from './delay-listener.js';

const HOUR = 3_600_000;

/** A delayed message as it is stored, and the queue that it is addressed to. */
export interface Enclosed {
  message: AddressedMessage;
  bucket: HelperQueue;
}

/** Queues named after a login that changes would be left behind with their messages. */
export const delayGroupOf = (options: BrokerOptions): string | undefined =>
  options.delayGroup ?? fixedUser(options);

/** Decides in which queues an app's delayed messages wait, and which listeners the app runs. */
export class Delays {
  /** For the messages of earlier releases, and of apps that can have no queues of their own. */
  private readonly shared: DelayListener;
  private readonly addresses: AddressCheck;
  private listener: DelayListener;

  constructor(
    private readonly broker: Broker,
    containers: Containers,
  ) {
    const { options } = broker;
    const group = delayGroupOf(options);
    this.shared = new DelayListener(broker, containers);
    this.listener = group === undefined ? this.shared : new DelayListener(broker, containers, group);
    this.addresses = new AddressCheck(broker);
    if (options.declare)
      for (const listener of new Set([this.listener, this.shared])) void this.startIfQueueExists(listener);
  }

  /** Rejects if the broker would refuse the message now. The broker must be ready. */
  async prepare(
    message: AddressedMessage,
    delay: number,
    { due, mandatory }: Pick<Envelope, 'due' | 'mandatory'>,
  ): Promise<Enclosed> {
    const { publishing } = this.broker;
    const { exchange, routingKey, properties, body } = message;
    await this.addresses.check(message);
    const listener = await this.startListener();
    const envelope: Envelope = { exchange, routingKey, properties, mandatory, due };
    if (listener === this.shared && publishing.user) envelope.sender = publishing.user;
    const bucket = listener.queues.bucketFor(delay, this.broker.failingHelpers);
    return { message: enclose(body, envelope, bucket), bucket };
  }

  private async startListener(): Promise<DelayListener> {
    const { listener, shared } = this;
    try {
      await listener.start();
      return listener;
    } catch (error) {
      if (listener === shared || !isRabbitError(error, 'ACCESS_REFUSED')) throw error;
      // Permissions that list each name may cover only the shared queues.
      await shared.start().catch(() => Promise.reject(error));
      if (this.listener !== shared)
        this.broker.log.write(
          'warn',
          `Delayed messages wait in queues that all apps share. ${error.message}`,
        );
      return (this.listener = shared);
    }
  }

  /** What another instance delayed, or this one before a restart, must arrive even if this one delays nothing. */
  private async startIfQueueExists(listener: DelayListener): Promise<void> {
    const { broker } = this;
    // Ever more seldom, because the broker logs each check for a queue that does not exist.
    for (let pause = 5000; !broker.closing.aborted; pause = Math.min(4 * pause, HOUR)) {
      await broker.changes.until(() => broker.canConsume && broker.worksInBackground, broker.closing);
      try {
        const { name } = listener.queues.due;
        const listed = await listQueueNames(broker, name);
        if (listed?.has(name) ?? (await broker.declarer.queueInfo(name))) return await listener.start();
      } catch (error) {
        if (isRabbitError(error, 'ACCESS_REFUSED')) return;
      }
      await pauseInBackground(pause, broker.closing);
    }
  }
}
