import { setTimeout as sleep } from 'node:timers/promises';
import { connect, type Channel } from 'amqplib';
import { isOwed, openAccounts } from './ledger/accounts.js';
import type { Ledger } from './ledger/ledger.js';
import { QUEUES, type Parcel } from './traffic.js';

const POLL_INTERVAL = 500;
const LONGEST_STANDSTILL = 20_000;
const LONGEST_DRAIN = 300_000;

/**
 * Waits until nothing is owed and the queues are empty, or until that has stopped coming closer.
 * What is parked is read from the broker with bare amqplib, so that the library is not its own witness.
 */
export async function drain(url: string, ledger: Ledger): Promise<void> {
  const connection = await connect(url);
  try {
    const channel = await connection.createChannel();
    for (const queue of QUEUES) await recordParked(channel, `${queue}.dlq`, ledger);

    const deadline = Date.now() + LONGEST_DRAIN;
    let best = { left: Infinity, at: Date.now() };
    while (best.left > 0 && Date.now() < Math.min(deadline, best.at + LONGEST_STANDSTILL)) {
      await sleep(POLL_INTERVAL);
      let left = openAccounts(ledger.read()).accounts.filter(isOwed).length;
      for (const queue of QUEUES) left += (await channel.checkQueue(queue)).messageCount;
      if (left < best.left) best = { left, at: Date.now() };
    }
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
