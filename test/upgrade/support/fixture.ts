import type { Options } from 'amqplib';

/** What a release left on a broker and in its idempotency stores. */
export interface Fixture {
  commit: string;
  broker: string;
  /** A restore moves every point in time forward by the time that has passed since. */
  recordedAt: number;
  exchanges: { name: string; type: string; options: Options.AssertExchange }[];
  queues: { name: string; options: Options.AssertQueue }[];
  bindings: { source: string; queue?: string; exchange?: string; key: string; arguments: object }[];
  messages: StoredMessage[];
  postgres: {
    schema: string[];
    tables: Record<string, Record<string, string | null>[]>;
  };
  redis: { key: string; value: string; ttl: number }[];
}

export interface StoredMessage {
  queue: string;
  exchange: string;
  routingKey: string;
  /** Numbers in headers have amqplib's notation for wire types, `{ "!": "int8", "value": 1 }`. */
  properties: Options.Publish;
  /** Text if it is UTF-8. */
  body: string | Buffer;
}

export function parseFixture(json: string): Fixture {
  return JSON.parse(json, (_, value) =>
    value?.base64 === undefined ? value : Buffer.from(value.base64, 'base64'),
  );
}

export function stringifyFixture(fixture: Fixture): string {
  return JSON.stringify(fixture, (_, value) =>
    value?.type === 'Buffer' ? { base64: Buffer.from(value.data).toString('base64') } : value,
  );
}
