import { connect, type Channel } from 'amqplib';

/** Breaks amqplib for this whole process: every delivery is acked before its handler runs. */
export async function ackOnReceipt(url: string): Promise<void> {
  // amqplib does not export its channel class, so take it from a channel.
  const connection = await connect(url);
  const channels = Object.getPrototypeOf(await connection.createChannel()) as Channel;
  await connection.close();

  const { consume, ack } = channels as { consume: Channel['consume']; ack: Channel['ack'] };
  channels.ack = channels.reject = (): void => {};
  channels.consume = function (queue, deliver, options) {
    const ackFirst: typeof deliver = (message) => {
      if (message) ack.call(this, message);
      deliver(message);
    };
    return consume.call(this, queue, ackFirst, options);
  };
}
