import { setTimeout as delay } from 'node:timers/promises';
import { beforeEach } from '@jest/globals';
import {
  RABBIT_DRIVER,
  type DriverChannel,
  type DriverConnection,
  type MessageProperties,
  type RabbitDriver,
  type RabbitModuleOptions,
  type ReceivedMessage,
} from 'nestjs-warren';
import { RabbitTestKit } from 'nestjs-warren/testing';
import { until } from '#servers';
import { useHarness, type App } from '../../../rabbitmq/test/support/harness.js';
import { useKitApps } from './boot.js';

/** What the contract runs on. */
export interface Subject {
  boot(values?: any[], options?: Partial<RabbitModuleOptions>): Promise<Omit<App, 'events'>>;
  connect(): Promise<DriverConnection>;
  /** Waits for something that takes the broker's time. */
  eventually<T>(probe: () => T | Promise<T>): Promise<NonNullable<T>>;
  /** Lets at least this much of the broker's time pass. */
  pass(ms: number): Promise<void>;
}

function connect(driver: RabbitDriver, url: string): Promise<DriverConnection> {
  const { hostname, port, pathname, username, password } = new URL(url);
  const address = {
    protocol: 'amqp',
    hostname,
    port: Number(port),
    vhost: pathname.slice(1),
    username,
    password,
  } as const;
  return new Promise((resolve, reject) => {
    const connection = driver.connect(
      { role: 'consuming', addresses: [address] },
      { connected: () => resolve(connection), failed: reject, disconnected() {}, blocked() {} },
    );
  });
}

export function useKit(): Subject {
  const boot = useKitApps();
  let kit: RabbitTestKit;
  beforeEach(() => void (kit = new RabbitTestKit()));
  return {
    boot: (values, options) => boot(kit, values, options),
    connect: () => connect(kit, 'amqp://guest:guest@kit.invalid/'),
    eventually: (probe) => until(async () => (await probe()) || (await kit.advance(200), probe())) as any,
    pass: (ms) => kit.advance(ms),
  };
}

export function useRealBroker(): Subject {
  const harness = useHarness();
  return {
    boot: (values, options) => harness.boot(values, options),
    async connect() {
      const { app } = await harness.boot();
      const connection = await connect(app.get(RABBIT_DRIVER), harness.url);
      harness.defer(() => connection.close());
      return connection;
    },
    eventually: (probe) => until(probe) as any,
    pass: delay,
  };
}

export const SUBJECTS = [
  ['the kit', useKit],
  ['a real broker', useRealBroker],
] as const;

/** Resolves with the broker's answer. */
export function publish(
  channel: DriverChannel,
  exchange: string,
  routingKey: string,
  text: string,
  properties: MessageProperties = {},
) {
  return new Promise<string>((resolve) => {
    const stop = channel.onClose((refusal: any) => resolve(`closed ${refusal?.code}`));
    channel.publish({ exchange, routingKey, body: Buffer.from(text), properties }, true, (error) => {
      if (channel.closed) return;
      stop();
      resolve(error ? 'nack' : 'ack');
    });
  });
}

/** Takes all that waits in a queue. */
export async function drain(channel: DriverChannel, queue: string) {
  const messages: ReceivedMessage[] = [];
  for (let message; (message = await channel.get(queue)); channel.ack(message.deliveryTag, false))
    messages.push(message);
  return messages;
}

export const texts = (messages: (ReceivedMessage | undefined)[]) => messages.map((it) => it?.body.toString());
