import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Type } from 'class-transformer';
import { IsInt, Min, ValidateNested } from 'class-validator';
import * as v from 'valibot';
import { z } from 'zod';
import {
  GUnzipPostProcessor,
  GZipPostProcessor,
  Queue,
  RabbitListener,
  RabbitPayload,
  type ListenerOptions,
  type MessageConverter,
} from 'nestjs-warren';
import { quickRetry, useHarness } from './support/harness.js';
import { Inbox } from './support/inbox.js';

const h = useHarness();

class Line {
  @IsInt()
  @Min(1)
  quantity!: number;
}

class Order {
  @Type(() => Date)
  placedAt!: Date;

  @Type(() => Line)
  @ValidateNested()
  lines!: Line[];
}

async function listen(options: ListenerOptions = {}, moduleOptions = {}) {
  const inbox = new Inbox();
  const app = await h.boot([], moduleOptions);
  await app.registry.register({ id: 'work', queues: new Queue('work'), ...options }, inbox.push);
  return { ...app, inbox };
}

async function parkedError() {
  const { properties } = await h.take('work.dlq');
  expect(properties.headers!['retry-count']).toBe(1);
  return properties.headers!['x-exception-message'];
}

const json = '{"name":"Zoë"}';
it.each([
  ['malformed JSON', '{"card": 4242 4242', {}, 'not valid JSON'],
  ['an empty JSON body', '', { contentType: 'application/json' }, 'not valid JSON'],
  ['bytes that are not UTF-8', Buffer.from(json, 'latin1'), {}, 'not text in the charset "utf-8"'],
  ['a charset that Node lacks', json, { contentType: 'application/json; charset=UTF-32' }, '"utf-32"'],
  ['the same as its encoding', json, { contentType: 'text/plain', contentEncoding: 'IBM037' }, '"ibm037"'],
  ['a compression that is not built in', json, { contentEncoding: 'zstd' }, 'compressed (zstd)'],
  ['broken JSON labelled as text', '{"card": 4242 4242', { contentType: 'text/plain' }, 'not valid JSON'],
  ['a body that is nested too deeply', '['.repeat(50_000) + ']'.repeat(50_000), {}, 'more than 1000 levels'],
  ['an AMQP 1.0 value', Buffer.from([0, 0x53, 0x77, 0xa1, 1, 0x61]), { type: 'amqp-1.0' }, 'AMQP 1.0'],
  ['a Java object', json, { contentType: 'application/x-java-serialized-object' }, 'JSON message converter'],
])('parks %s at once, bytes intact and out of the log', async (_, body, properties, cause) => {
  const { inbox } = await listen();

  await h.publish('', 'work', body, properties);

  const parked = await h.take('work.dlq');
  expect(parked.content).toEqual(Buffer.from(body));
  expect(parked.properties.headers).toMatchObject({
    'retry-count': 1,
    'x-exception-message': expect.stringContaining(cause),
  });
  expect(await h.logs.first((line) => line.includes('parked'))).not.toMatch(/4242 4242|Zo/);
  expect(inbox.items).toEqual([]);
});

it('passes text and Buffers as such', async () => {
  const { template, inbox } = await listen();

  await template.convertAndSendAll('', 'work', ['123', '', Buffer.from([0, 255]), null, false]);

  expect(await inbox.take(5)).toEqual(['123', '', Buffer.from([0, 255]), null, false]);
});

describe("a parameter's type", () => {
  const inbox = { current: new Inbox() };
  @Injectable()
  class Listener {
    @RabbitListener({ queues: new Queue('work') })
    order(order: Order) {
      inbox.current.push(order);
    }

    @RabbitListener({ queues: new Queue('list') })
    list(@RabbitPayload({ type: Line }) lines: Line[]) {
      inbox.current.push(lines);
    }

    @RabbitListener({ queues: new Queue('text') })
    text(text: string) {
      inbox.current.push(text);
    }

    @RabbitListener({ queues: new Queue('bytes') })
    bytes(bytes: Buffer) {
      inbox.current.push(bytes);
    }
  }
  const boot = () => ((inbox.current = new Inbox()), h.boot([Listener]));

  it('makes an instance of a class, with nested types and dates', async () => {
    const { template } = await boot();

    await template.convertAndSend('', 'work', { placedAt: new Date(5), lines: [{ quantity: 2 }] });
    const order = await inbox.current.first();
    await template.convertAndSend('', 'list', [{ quantity: 1 }]);

    expect(order).toBeInstanceOf(Order);
    expect(order.lines[0]).toBeInstanceOf(Line);
    expect(order.placedAt).toEqual(new Date(5));
    expect((await inbox.current.take(2))[1][0]).toBeInstanceOf(Line);
  });

  it.each([
    [{ lines: [{ quantity: 0 }] }, 'not a valid Order: lines.0.quantity must not be less than 1'],
    [[{ lines: [] }], 'must be an object for Order, but is a list'],
    [null, 'but is null'],
    [5, 'but is a number'],
  ])('parks %j without a retry', async (payload, cause) => {
    const { template } = await boot();

    await template.convertAndSend('', 'work', payload);

    expect(await parkedError()).toContain(cause);
  });

  it('gives text or bytes whatever the content type', async () => {
    await boot();

    await h.publish('', 'text', 'Hello World!');
    await h.publish('', 'text', '"quoted by a JSON sender"');
    await inbox.current.take(2);
    await h.publish('', 'bytes', '{', { contentType: 'application/json' });

    expect(await inbox.current.take(3)).toEqual([
      'Hello World!',
      'quoted by a JSON sender',
      Buffer.from('{'),
    ]);
  });
});

it.each([
  ['Zod', z.object({ amount: z.number().positive(), currency: z.string().default('EUR') })],
  [
    'Valibot',
    v.object({ amount: v.pipe(v.number(), v.minValue(1)), currency: v.optional(v.string(), 'EUR') }),
  ],
])('validates with a %s schema, and hands over its output', async (_, schema) => {
  const { template, inbox } = await listen({ schema });

  await template.convertAndSendAll('', 'work', [{ amount: -4242 }, { amount: 1 }]);

  expect(await parkedError()).toContain('does not fit its schema: amount:');
  expect(await h.logs.first((line) => line.includes('parked'))).not.toContain('-4242');
  expect(await inbox.take(1)).toEqual([{ amount: 1, currency: 'EUR' }]);
});

it("uses the user's own converter both ways", async () => {
  const converter: MessageConverter = {
    toMessage: (payload) => ({
      body: Buffer.from((payload as string[]).join()),
      properties: { contentType: 'text/csv' },
    }),
    fromMessage: ({ body }) => body.toString().split(','),
  };
  const { template, inbox } = await listen({}, { template: { converter } });

  await template.convertAndSend('', 'work', ['a', 'b']);

  expect(await inbox.first()).toEqual(['a', 'b']);
});

describe('gzip', () => {
  const gzip = (maxBytes?: number) => ({
    template: {
      beforeSendPostProcessors: [new GZipPostProcessor()],
      afterReceivePostProcessors: [new GUnzipPostProcessor({ maxBytes })],
    },
  });

  it('is undone for each attempt, and stays on the parked message', async () => {
    const seen = new Inbox();
    const { template, registry } = await h.boot([], gzip());
    await registry.register({ id: 'work', queues: new Queue('work'), retry: quickRetry().build() }, (it) => {
      seen.push(it);
      throw new Error('no');
    });

    await template.convertAndSend('', 'work', 'a'.repeat(10_000));

    const { content, properties } = await h.take('work.dlq');
    expect(seen.items).toEqual(Array(3).fill('a'.repeat(10_000)));
    expect(content.length).toBeLessThan(200);
    expect(properties).toMatchObject({ contentEncoding: 'gzip', headers: { springAutoDecompress: true } });
  });

  it('parks a body that inflates past the limit, or not at all', async () => {
    const { template } = await listen({}, gzip(1000));

    await template.convertAndSend('', 'work', 'a'.repeat(1001));
    expect(await parkedError()).toContain('inflates to more than 1000 bytes');
    await h.publish('', 'work', 'plain', { contentEncoding: 'gzip' });
    expect(await parkedError()).toContain('cannot be inflated');
  });
});
