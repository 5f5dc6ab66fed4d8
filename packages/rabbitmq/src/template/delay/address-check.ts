import { LRUCache } from 'lru-cache';
import type { Broker } from '../../broker/broker.js';
import { ChannelPool } from '../../connection/channel-pool.js';
import type { Address } from '../../message/message.js';

const CHANNELS = 2;
const REMEMBERED = { max: 1000, ttl: 5000 };

/** Asks the broker whether it would take a message: whether the exchange exists, and this user may write to it. */
export class AddressCheck {
  private readonly channels: ChannelPool;
  private readonly answers = new LRUCache<string, Promise<void>>(REMEMBERED);

  constructor({ publishing }: Broker) {
    this.channels = new ChannelPool(() => publishing.openChannel(), CHANNELS, true);
  }

  /** Rejects with the broker's refusal. */
  check({ exchange, routingKey }: Address): Promise<void> | undefined {
    // The message is about to go through the default exchange anyway.
    if (exchange === '') return undefined;
    const key = JSON.stringify([exchange, routingKey]);
    let answer = this.answers.get(key);
    if (answer) return answer;
    answer = this.channels.use((channel) => channel.checkAddress({ exchange, routingKey }));
    answer.catch(() => this.answers.delete(key));
    this.answers.set(key, answer);
    return answer;
  }
}
