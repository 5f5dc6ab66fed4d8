import { randomUUID } from 'node:crypto';
import { afterAll, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Redis } from 'ioredis';
import { Queue, RabbitListener } from 'nestjs-warren';
import { RedisIdempotencyStore } from 'nestjs-warren/redis';
import { boot, rabbit } from '../support.js';

const url = process.env.REDIS_URL!;
const client = new Redis(url);
afterAll(() => client.quit());

it.each([
  ["the app's client", { client }],
  ['a client that the store opens', { url }],
])('skips a duplicate, on %s', async (_client, options) => {
  @Injectable()
  class Listener {
    private calls = 0;
    @RabbitListener({ queues: new Queue('redis'), idempotent: true })
    handle() {
      return ++this.calls;
    }
  }
  const prefix = `${randomUUID()}:`;
  const idempotencyStore = new RedisIdempotencyStore({ ...options, prefix });
  const { template } = await boot({ imports: [rabbit({ idempotencyStore })], providers: [Listener] });
  const call = (messageId: string) => template.convertSendAndReceive('', 'redis', {}, { messageId });

  expect([await call('a'), await call('a'), await call('b')]).toEqual([1, 1, 2]);
  expect(await client.keys(`${prefix}*`)).toHaveLength(2);
});
