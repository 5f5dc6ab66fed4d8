import { Redis } from 'ioredis';
import { RabbitError } from 'nestjs-warren';
import { withTimeout } from '../../rabbitmq/src/internal.js';
import type { RedisClient, Settings } from './options.js';

const DISCONNECTED = new Set(['reconnecting', 'close', 'end']);

/** Runs scripts on the user's client or on one of our own, and never waits without end. */
export class Connection {
  private readonly client: RedisClient;
  private readonly ownClient?: Redis;
  private readonly timeout: number;
  private lastError?: Error;

  constructor({ client, url = '', timeout }: Settings) {
    this.timeout = timeout;
    if (client) {
      this.client = client;
      return;
    }
    this.client = this.ownClient = new Redis(url, {
      lazyConnect: true,
      // Replaces a connection that has gone silent.
      socketTimeout: timeout,
      // A failover can leave the connection open to what is now a replica, while the address leads to the new primary.
      reconnectOnError: ({ message }) => message.includes('READONLY'),
    })
      .on('error', (error: Error) => (this.lastError = error))
      .on('ready', () => (this.lastError = undefined));
  }

  /** ioredis would queue commands for as long as Redis is away, and run them all when nobody waits any more. */
  assertConnected(): void {
    if (DISCONNECTED.has(this.client.status)) throw this.failure('Redis is not connected.');
  }

  /** EVAL and not EVALSHA: the scripts are short, and a cold script cache would cost a round trip. */
  async run(script: string, key: string, ...args: (string | number)[]): Promise<unknown> {
    return withTimeout(this.timeout, this.client.eval(script, 1, key, ...args), () =>
      this.failure(`Redis did not answer within ${this.timeout} ms.`),
    );
  }

  close(): void {
    this.ownClient?.disconnect();
  }

  private failure(message: string): Error {
    const cause = this.lastError;
    return new RabbitError('STORE_FAILED', cause?.message ? `${message} ${cause.message}` : message, {
      cause,
    });
  }
}
