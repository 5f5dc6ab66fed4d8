import { explainRefusal } from '../admin/refusals.js';
import type { Broker } from '../broker/broker.js';
import { ChannelPool } from '../connection/channel-pool.js';
import { KeyOrder } from '../delivery/gate/key-order.js';
import { DONE, REQUEUED, type Failed, type Handle, type Receive } from '../delivery/step.js';
import { ChannelSource } from '../listener/channel-source.js';
import { open } from '../listener/steps/open.js';
import type { ReceivedMessage } from '../message/message.js';
import { Parking } from '../retry/parking.js';
import { invalidOptions, RabbitError } from '../support/errors.js';
import { ignore } from '../support/maybe-promise.js';
import { nameFault } from '../topology/rules.js';

const CHANNELS = 16;

/** One fetched message, on a borrowed channel. */
class Fetched extends ChannelSource {
  protected override mayRequeue = Promise.resolve();

  async handle(message: ReceivedMessage): Promise<void> {
    await this.receive(message);
    this.detach();
    if (this.channel.closed) {
      throw new RabbitError(
        'CONNECTION_FAILED',
        `The channel closed before a message from "${this.queue}" was acked. It will come again.`,
      );
    }
    // Closing the connection would overtake the ack.
    await this.channel.roundTrip().catch(ignore);
  }
}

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
    const { declarer, clock, closing: stopping, options } = this.broker;
    const { shutdownTimeout, template } = options;
    const failures: Failed[] = [];
    const found = await this.channels.use(async (channel) => {
      const message = await channel.get(declarer.actualName(queue)).catch((error: unknown) => {
        throw explainRefusal(error, `Queue "${queue}"`);
      });
      if (!message) return false;
      const pipeline = this.pipeline(queue, invoke, failures);
      const settings = { queue, converter: template.converter, pipeline, clock, stopping, shutdownTimeout };
      await new Fetched(channel, 1, settings).handle(message);
      return true;
    });
    if (failures[0]) throw failures[0].error;
    return found;
  }

  /** One attempt for the message, or for each member of a pack in turn. */
  private pipeline(queue: string, invoke: Handle, failures: Failed[]): Receive {
    const { template } = this.broker.options;
    const attempt: Receive = async (delivery) => {
      const first = delivery.firstAttempt();
      const outcome = await invoke(delivery, first);
      if (outcome.kind !== 'failed') return outcome;
      failures.push(outcome);
      if (!outcome.final) return REQUEUED;
      // An unreadable message would be at the head of the queue for ever.
      const failure = { delivery, attempt: first.number, error: outcome.error };
      const parked = await new Parking(this.broker, queue, template).park(failure).catch(() => false);
      return parked ? DONE : REQUEUED;
    };
    const order = new KeyOrder();
    return open(template.afterReceivePostProcessors)((member) => order.run('', member, attempt));
  }
}
