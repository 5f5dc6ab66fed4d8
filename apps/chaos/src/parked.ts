import { connect, type Channel } from 'amqplib';
import type { Ledger } from './ledger/ledger.js';
import { QUEUES, type Parcel } from './traffic.js';

/** Moves what is parked into the ledger during `work`. It uses bare amqplib, so that the library is not its own witness. */
export async function recordingParked(
  url: string,
  ledger: Ledger,
  work: (channel: Channel) => Promise<unknown>,
): Promise<void> {
  const connection = await connect(url);
  try {
    const channel = await connection.createChannel();
    for (const queue of QUEUES) await recordParked(channel, `${queue}.dlq`, ledger);
    await work(channel);
    // Closing only the connection could drop the last acks.
    await channel.close();
  } finally {
    await connection.close();
  }
}

async function recordParked(channel: Channel, queue: string, ledger: Ledger): Promise<void> {
  await channel.consume(queue, (message) => {
    if (!message) return;
    const { id } = JSON.parse(message.content.toString()) as Parcel;
    ledger.write({ is: 'parked', id, reason: String(message.properties.headers?.['x-exception-message']) });
    channel.ack(message);
  });
}
