import { explainRefusal } from '../admin/refusals.js';
import type { Broker } from '../broker/broker.js';
import { ChannelPool } from '../connection/channel-pool.js';
import type { DriverChannel } from '../connection/driver.js';
import { Delivery, type DeliverySource } from '../delivery/delivery.js';
import { DONE, RETURNED, type Failed, type Handle, type Receive } from '../delivery/step.js';
import { Lanes } from '../delivery/gate/lanes.js';
import { open } from '../listener/steps/open.js';
import type { ReceivedMessage } from '../message/message.js';
import { Parking } from '../retry/parking.js';
import { invalidOptions, RabbitError } from '../support/errors.js';
import { ignore } from '../support/maybe-promise.js';
import { nameFault } from '../topology/rules.js';

const CHANNELS = 16;

/** Takes single messages from queues on demand. */
export class Poller {
  private readonly channels: ChannelPool;

  constructor(private readonly broker: Broker) {
    this.channels = new ChannelPool(() => broker.consuming.openChannel(), CHANNELS, true);
  }

  /** Says whether there was a message. Rethrows a failure, once the message is back in its queue or parked. */
  async poll(queue: string, invoke: Handle): Promise<boolean> {
    const fault = nameFault(queue);
    if (fault) throw invalidOptions(`The queue to receive from ${fault}`);
    await this.broker.whenReady();
    const failures: Failed[] = [];
    const found = await this.channels.use(async (channel) => {
      const message = await channel.get(this.broker.declarer.actualName(queue)).catch((error: unknown) => {
        throw explainRefusal(error, `Queue "${queue}"`);
      });
      if (message) await this.handle(channel, queue, message, invoke, failures);
      return !!message;
    });
    if (failures[0]) throw failures[0].error;
    return found;
  }

  private async handle(
    channel: DriverChannel,
    queue: string,
    message: ReceivedMessage,
    invoke: Handle,
    failures: Failed[],
  ): Promise<void> {
    const { template } = this.broker.options;
    const loss = new AbortController();
    const stopWatching = channel.onClose(() =>
      loss.abort(new RabbitError('CLOSED', 'The channel was closed.')),
    );
    const source = {
      queue,
      converter: template.converter,
      accepting: true,
      closing: loss.signal,
      stopping: this.broker.closing,
      lost: loss.signal,
      timedOut: false,
      writtenOff: Promise.resolve(),
      finishBeforeClose: ignore,
    };

    const attempt: Receive = async (delivery) => {
      const first = delivery.firstAttempt();
      const outcome = await invoke(delivery, first);
      if (outcome.kind !== 'failed') return outcome;
      failures.push(outcome);
      // An unreadable message would be at the head of the queue for ever.
      const parking =
        outcome.final &&
        new Parking(this.broker, queue, template).park({
          delivery,
          attempt: first.number,
          error: outcome.error,
        });
      if (await Promise.resolve(parking).catch(() => false)) return DONE;
      return RETURNED;
    };
    const lanes = new Lanes();
    const pipeline = open(template.afterReceivePostProcessors)((member) => lanes.run('', member, attempt));
    const outcome = await pipeline(new Delivery(source satisfies DeliverySource, message));
    stopWatching();
    if (channel.closed) {
      throw new RabbitError(
        'CONNECTION_FAILED',
        `The channel closed before a message from "${queue}" was acked. It will come again.`,
      );
    }
    if (outcome.kind === 'done') channel.ack(message.deliveryTag, false);
    else channel.reject(message.deliveryTag, true);
    // Closing the connection would overtake the ack.
    await channel.roundTrip().catch(ignore);
  }
}
