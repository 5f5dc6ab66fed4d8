import { integer, parseOptions } from 'nestjs-warren';
import { z } from 'zod';

/** What the store needs of a client. The `Redis` and `Cluster` of ioredis fit. */
export interface RedisClient {
  readonly status: string;
  eval(script: string, keyCount: number, ...args: (string | number)[]): Promise<unknown>;
}

/** Give either `client` or `url`. Times are milliseconds. */
export interface RedisIdempotencyOptions {
  /** The application's ioredis client. The store never closes it. */
  client?: RedisClient;
  /** For a client of the store's own, which it closes at shutdown. */
  url?: string;
  /** Put before each key: `warren:idempotency:` by default. */
  prefix?: string;
  /** How long a key stays taken after its process was last heard from: 30 s by default. */
  lease?: number;
  /** For each command: 5 s by default. */
  timeout?: number;
}

const schema = z
  .strictObject({
    client: z
      .custom<RedisClient>((value) => {
        const client = value as Partial<RedisClient> | null;
        return typeof client?.eval === 'function' && typeof client.status === 'string';
      }, 'expected an ioredis client')
      .optional(),
    url: z.string().min(1).optional(),
    prefix: z.string().default('warren:idempotency:'),
    lease: integer(100).default(30_000),
    timeout: integer(1).default(5000),
  })
  .refine(({ client, url }) => !client !== !url, 'Give either client or url');

export type Settings = z.output<typeof schema>;

export function resolveOptions(options: RedisIdempotencyOptions): Settings {
  return parseOptions(schema, options, 'RedisIdempotencyStore');
}
