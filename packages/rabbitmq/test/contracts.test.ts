import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { Exclude, Expose, Type } from 'class-transformer';
import { IsDate, IsInt } from 'class-validator';
import fc from 'fast-check';
import {
  BindingBuilder,
  DirectExchange,
  FanoutExchange,
  GZipPostProcessor,
  HeadersExchange,
  InputOf,
  MemoryIdempotencyStore,
  MessageContract,
  NestMicroserviceConverter,
  PayloadOf,
  Queue,
  QueueBuilder,
  RABBIT_DRIVER,
  RabbitHandler,
  RabbitHeader,
  RabbitListener,
  RabbitListenerRegistry,
  RabbitModule,
  RabbitPayload,
  RabbitTemplate,
  SendTo,
  TopicExchange,
  type MessageContext,
} from 'nestjs-warren';
import { DeadLetterModule, DeadLetterService } from 'nestjs-warren/dead-letters';
import { RabbitTestKit } from 'nestjs-warren/testing';
import * as v from 'valibot';
import { z } from 'zod';
import { quickRetry, useHarness } from './support/harness.js';
import { gate, Inbox } from './support/inbox.js';

const orders = new TopicExchange('orders');
const work = new Queue('work');
const placed = { exchange: orders, key: 'order.placed' };
const Placed = new MessageContract({ ...placed, schema: z.object({ id: z.int() }) });
const PlacedV2 = new MessageContract({ ...placed, version: 2, schema: z.object({ ref: z.string() }) });
const Cancelled = new MessageContract({ exchange: orders, key: 'order.cancelled', schema: Placed.schema });

/** A class with one handler for each contract, which notes its name and the payload. */
function listenerOf(inbox: Inbox, handlers: Record<string, any>, options: object = {}) {
  class Listener {}
  for (const [name, it] of Object.entries(handlers)) {
    (Listener.prototype as any)[name] = (payload: unknown) => inbox.push([name, payload]);
    RabbitHandler(it instanceof MessageContract ? { contract: it } : it)(Listener.prototype, name, {});
  }
  RabbitListener({ queues: work, concurrency: 1, ...options })(Listener);
  return Listener;
}

describe('on a broker', () => {
  const h = useHarness();
  const raw = (exchange: string, key: string, body: unknown, options = {}) =>
    h.publish(exchange, key, JSON.stringify(body), options);
  const parkedReason = async () => (await h.take('work.dlq')).properties.headers!['x-exception-message'];

  it("binds the queue, sends the schema's input and hands over its output, for Zod, Valibot and a class", async () => {
    class Dto {
      @Expose({ name: 'order_id' }) @IsInt() id!: number;
      @Type(() => Date) @IsDate() at!: Date;
      @Exclude() secret?: string;
    }
    const Zod = new MessageContract({
      exchange: orders,
      key: 'zod',
      schema: z.object({ at: z.iso.datetime().transform((it) => new Date(it)), n: z.int().default(1) }),
    });
    const Valibot = new MessageContract({
      exchange: orders,
      key: 'valibot',
      schema: v.object({ n: v.pipe(v.string(), v.transform(Number)) }),
    });
    const Class = new MessageContract({ exchange: orders, key: 'class', type: Dto });
    const inbox = new Inbox();
    @Injectable()
    class Listener {
      @RabbitListener({ queues: work, contract: [Zod, Valibot, Class], concurrency: 1 })
      take(payload: PayloadOf<typeof Zod | typeof Valibot | typeof Class>) {
        inbox.push(payload);
      }
    }
    const { template } = await h.boot([Listener, BindingBuilder.bind(new Queue('tap')).to(orders).with('#')]);
    const at = new Date(0);

    await template.publish(Zod, { at: at.toISOString() });
    await template.publish(Valibot, { n: '7' });
    await template.publish(Class, { id: 1, at, secret: 'hash' });

    expect(await inbox.take(3)).toEqual([{ at, n: 1 }, { n: 7 }, { id: 1, at }]);
    expect(inbox.items[2]).toBeInstanceOf(Dto);
    for (const body of [{ at }, { n: '7' }, { order_id: 1, at }])
      expect((await h.take('tap')).content.toString()).toBe(JSON.stringify(body));
    await expect(template.publish(Class, { id: 1.5, at })).rejects.toThrow('id must be an integer');
    expect(h.logs.items).toContainEqual(expect.stringContaining('a zod schema, by the contract "zod"'));
  });

  it('keeps call order behind an async schema, and sends each payload as it was at its call', async () => {
    const slow = gate();
    const check = async ({ id }: { id: number }) => (id === 0 && (await slow.opened), id !== 2);
    const Async = new MessageContract({ ...placed, schema: z.object({ id: z.int() }).refine(check) });
    const { template } = await h.boot([BindingBuilder.bind(work).to(orders).with('#'), new Queue('other')]);
    const payload = { id: 0 };
    const headers = { n: 0 };
    const change = (id: number) => Object.assign(payload, { id });

    const sends = Promise.allSettled([
      template.publish(Async, payload, { headers }),
      template.convertAndSend('orders', 'plain', change(1), { headers }),
      template.publish(Async, change(2)),
      template.publish(Placed, change(3)),
      template.convertAndSendAll('orders', 'list', [change(4)]),
      template.convertSendAndReceive('orders', 'request', change(5), { signal: AbortSignal.abort() }),
      template.publish(Async, change(6)),
    ]);
    change(2);
    headers.n = 1;
    await template.convertAndSend('', 'other', 'is not held up');
    expect(await h.depth('work')).toBe(0);
    slow.open();

    expect((await sends).map((it: any) => it.reason?.code)).toEqual([
      ...[undefined, undefined, 'INVALID_MESSAGE', undefined, undefined, 'ABORTED', undefined],
    ]);
    for (const id of [0, 1, 3, 4, 6]) {
      const { content, properties } = await h.take('work');
      expect(JSON.parse(content.toString())).toEqual({ id });
      if (id < 2) expect(properties.headers!.n).toBe(0);
    }
  });

  it('times out a check that hangs, and finishes one that is under way when the app closes', async () => {
    const slow = gate();
    const check = ({ id }: { id: number }) =>
      id === 0 ? new Promise(() => {}) : slow.opened.then(() => true);
    const Async = new MessageContract({ ...placed, schema: z.object({ id: z.int() }).refine(check) });
    const { app, template } = await h.boot([BindingBuilder.bind(work).to(orders).with('#')]);

    const hung = template.publish(Async, { id: 0 }, { timeout: 20 });
    const next = template.publish(Async, { id: 1 });
    await expect(hung).rejects.toMatchObject({
      code: 'PUBLISH_TIMEOUT',
      outcome: 'not-sent',
      message: expect.stringContaining("a contract's check"),
    });
    const closed = app.close();
    setImmediate(slow.open);
    await Promise.all([next, closed]);

    expect((await h.take('work')).content.toString()).toBe('{"id":1}');
  });

  it('tells versions on one key apart, also for other clients, and parks what matches no contract', async () => {
    const inbox = new Inbox();
    const V3 = new MessageContract({ ...placed, version: 3, schema: Placed.schema });
    const V4 = new MessageContract({ ...placed, version: 4, schema: Placed.schema });
    const { template } = await h.boot([
      listenerOf(inbox, { v3: V3, v2: PlacedV2, v1: Placed, cancelled: Cancelled }),
      BindingBuilder.bind('work').to(orders).with('order.stale'),
    ]);

    await template.publish(V3, { id: 1 });
    await template.publish(Placed, { id: 2 }, { type: 'own' });
    await template.publish(PlacedV2, { ref: 'a' });
    await raw('orders', 'order.placed', { id: 3 }, { type: 'com.acme.Order' });
    await raw('orders', 'order.placed', { ref: 'b' });
    await raw('orders', 'order.placed', { id: 4 }, { headers: { 'x-warren-contract-version': '3' } });
    await raw('orders', 'order.cancelled', { id: 5 });
    await raw('', 'work', { ref: 'c' });

    expect((await inbox.take(8)).map(([name]) => name).join()).toBe('v3,v1,v2,v1,v2,v3,cancelled,v2');
    await template.publish(V4, { id: 6 });
    expect(await parkedReason()).toMatch(/No contract of Listener matches.*key "order.placed", version 4/);
    await raw('orders', 'order.stale', { id: 7 });
    expect(await parkedReason()).toMatch(/No contract of Listener matches.*"order.stale"/);
    await raw('orders', 'order.placed', { neither: true });
    expect(await parkedReason()).toMatch(/fits none.*id: .*\(version 2\).*ref: /);
    await raw('', 'work', { id: 8 });
    expect(await parkedReason()).toMatch(/fits several contracts.*order.cancelled/);
    expect(inbox.items).toHaveLength(8);
  });

  it("takes another client's version beside a type id of its own or an empty type", async () => {
    const inbox = new Inbox();
    const named = (version: number) =>
      new MessageContract({ ...placed, name: 'Placed', version, schema: Placed.schema });
    await h.boot([listenerOf(inbox, { v1: named(1), v2: named(2) })]);
    const headers = { 'x-warren-contract-version': 2 };

    await raw('orders', 'order.placed', { id: 1 }, { headers: { ...headers, __TypeId__: 'com.acme.Order' } });
    await raw('orders', 'order.placed', { id: 2 }, { headers, type: '' });
    await raw('orders', 'order.placed', { id: 3 }, { headers, type: 'Cancelled' });

    expect(await parkedReason()).toMatch(/No contract of Listener matches.*"Cancelled"/);
    expect((await inbox.take(2)).map(([name]) => name)).toEqual(['v2', 'v2']);
  });

  it('routes by every kind of exchange, by patterns, and through another exchange', async () => {
    const { schema } = Placed;
    const all = new FanoutExchange('all');
    const files = new HeadersExchange('files');
    const contracts = {
      direct: new MessageContract({ exchange: new DirectExchange('direct'), key: 'a.*', schema }),
      fanout: new MessageContract({ exchange: all, schema }),
      pdf: new MessageContract({ exchange: files, headers: { format: 'pdf', 'x-pages': 2 }, schema }),
      zip: new MessageContract({ exchange: files, headers: { format: 'zip' }, schema }),
      ship: new MessageContract({ exchange: '', key: 'work', name: 'Ship', schema }),
      bill: new MessageContract({ exchange: '', key: 'work', name: 'Bill', schema }),
      named: new MessageContract({ exchange: 'amq.topic', key: 'named', schema }),
      exact: new MessageContract({ exchange: orders, key: 'order.eu.paid', schema }),
    };
    const pattern = new MessageContract({ exchange: orders, key: 'order.*.paid', schema });
    const inbox = new Inbox();
    const { template } = await h.boot([
      listenerOf(inbox, { pattern, ...contracts, legacy: { key: 'legacy.*' } }),
      BindingBuilder.bind(work).to(new TopicExchange('old')).with('#'),
      BindingBuilder.bind(all).to(new DirectExchange('upstream')).with('any'),
    ]);

    for (const it of Object.values(contracts)) await template.publish(it, { id: 1 });
    await template.publish(pattern, { id: 1 }, { routingKey: 'order.us.paid' });
    await raw('all', 'ignored', { id: 1 });
    await raw('upstream', 'any', { id: 1 });
    await raw('', 'work', { id: 1 }, { headers: { __TypeId__: 'Bill' } });
    await raw('old', 'legacy.order', { id: 1 });

    const names = [...Object.keys(contracts), 'pattern', 'fanout', 'fanout', 'bill', 'legacy'];
    expect((await inbox.take(names.length)).map(([name]) => name)).toEqual(names);
    await template.publish(new MessageContract({ exchange: '', key: 'work', name: 'Scrap', schema }), {
      id: 1,
    });
    expect(await parkedReason()).toContain('type "Scrap"');
    for (const routingKey of [undefined, 'order.paid'])
      await expect(template.publish(pattern, { id: 1 }, { routingKey })).rejects.toThrow('"order.*.paid"');
    await expect(template.publish(contracts.ship, { id: 1 }, { type: 'Bill' })).rejects.toThrow('its name');
  });

  it('knows a message again after a delay, a retry and a replay, compressed and in its own envelope', async () => {
    const Same = new MessageContract({ ...placed, version: 2, schema: Placed.schema });
    const calls = new Inbox();
    @Injectable()
    @RabbitListener({ queues: work, contract: [Placed, Same], retry: quickRetry('stateful', 2).build() })
    class Listener {
      @RabbitHandler({ contract: Placed })
      old() {
        calls.push('old');
      }

      @RabbitHandler({ contract: Same })
      current(@RabbitPayload() { id }: PayloadOf<typeof Same>, @RabbitHeader('tenant') tenant: string) {
        calls.push(`${tenant} ${id}`);
        if (calls.items.length < 3) throw new Error('down');
      }
    }
    const converter = new NestMicroserviceConverter();
    const { app, template, events } = await h.boot(
      [Listener],
      { template: { converter, beforeSendPostProcessors: [new GZipPostProcessor()] } },
      { imports: [DeadLetterModule] },
    );
    const parked = new Promise((resolve) => events.on('parked', resolve));

    await template.publish(Same, { id: 1 }, { delay: 1, headers: { tenant: 'eu' } });
    await parked;
    await app.get(DeadLetterService).replay('work.dlq', { limit: 1 });

    expect(await calls.take(3)).toEqual(['eu 1', 'eu 1', 'eu 1']);
  });

  it('checks replies and @SendTo results on both sides', async () => {
    const Quote = new MessageContract({
      exchange: '',
      key: 'quotes',
      schema: z.object({ weight: z.number() }),
      reply: { schema: z.object({ cents: z.string().transform(Number) }) },
    });
    const Billed = new MessageContract({
      exchange: new FanoutExchange('billing'),
      name: 'Billed',
      version: 2,
      schema: z.object({ id: z.int().positive() }),
    });
    @Injectable()
    class Listener {
      @RabbitListener({ queues: new Queue('quotes'), contract: Quote })
      quote({ weight }: PayloadOf<typeof Quote>) {
        return { cents: weight > 0 ? String(weight * 100) : (0 as never), margin: 0.3 };
      }

      @RabbitListener({ queues: work, contract: Placed })
      @SendTo(Billed)
      async bill({ id }: PayloadOf<typeof Placed>): Promise<InputOf<typeof Billed>> {
        return Object.assign({ id }, { card: '4242' });
      }
    }
    const { template } = await h.boot([
      Listener,
      BindingBuilder.bind(new Queue('bills')).to('billing').with(''),
    ]);

    expect(await template.request(Quote, { weight: 2 })).toEqual({ cents: 200 });
    expect(await template.convertSendAndReceive('', 'quotes', { weight: 2 })).toEqual({ cents: '200' });
    await expect(template.request(Quote, { weight: 0 })).rejects.toMatchObject({
      code: 'REMOTE_ERROR',
      message: expect.stringContaining('The reply to "quotes" was not sent'),
    });
    await expect(template.request(Placed, { id: 1 })).rejects.toThrow('has no "reply"');
    await template.publish(Placed, { id: 1 });
    const { content, properties } = await h.take('bills');
    expect(content.toString()).toBe('{"id":1}');
    expect(properties).toMatchObject({ type: 'Billed', headers: { 'x-warren-contract-version': 2 } });
    await template.publish(Placed, { id: -1 });
    expect(await parkedReason()).toContain('The result for "Billed" (version 2) was not sent');
  });

  it('hands batches to a listener from code, and parks only the member that does not fit', async () => {
    const { template, registry } = await h.boot();
    const inbox = new Inbox();
    await registry.register(
      { id: 'batch', queues: work, contract: [Placed, PlacedV2], batch: { size: 4 }, autoStartup: false },
      inbox.push,
    );

    await template.publish(Placed, { id: 1 });
    await template.publish(PlacedV2, { ref: 'a' });
    await template.convertAndSendAll('orders', 'order.placed', [{ ref: 'b' }, { id: 'x' }], { pack: 2 });
    await registry.start('batch');

    expect(await inbox.first()).toEqual([{ id: 1 }, { ref: 'a' }, { ref: 'b' }]);
    expect(await parkedReason()).toContain('fits none');
  });

  it('keeps versions apart and in order on a partitioned listener', async () => {
    const inbox = new Inbox();
    const Same = new MessageContract({ ...placed, version: 2, schema: Placed.schema });
    const { template } = await h.boot([
      listenerOf(
        inbox,
        { v1: Placed, v2: Same, cancelled: Cancelled },
        {
          queues: new Queue('work', { singleActiveConsumer: true }),
          ordered: { key: ({ id }: { id: number }) => id, partitions: 2 },
        },
      ),
    ]);

    await Promise.all([Same, Placed, Cancelled].map((it) => template.publish(it, { id: 1 })));

    expect((await inbox.take(3)).map(([name]) => name)).toEqual(['v2', 'v1', 'cancelled']);
  });

  it("declares a sender's exchange if it is listed in publishes", async () => {
    const send = async (options: object) =>
      (await h.boot([], options)).template.publish(Placed, { id: 1 }, { mandatory: false });

    await expect(send({})).rejects.toMatchObject({ code: 'EXCHANGE_NOT_FOUND' });
    await expect(send({ publishes: [Placed] })).resolves.toBeUndefined();
  });
});

async function withKit(providers: any[], test: (it: any) => Promise<void>, options = {}) {
  const kit = new RabbitTestKit();
  const app = await Test.createTestingModule({
    imports: [RabbitModule.forRoot({ urls: undefined, ...options })],
    providers: providers.map((it, index) =>
      typeof it === 'function' ? it : { provide: `${index}`, useValue: it },
    ),
  })
    .overrideProvider(RABBIT_DRIVER)
    .useValue(kit)
    .compile();
  app.useLogger(false);
  try {
    await app.init();
    await test({ kit, template: app.get(RabbitTemplate), registry: app.get(RabbitListenerRegistry) });
  } finally {
    await app.close().catch(() => {});
  }
}

/** Gives `test` a function that publishes by a schema, and resolves with the body that was sent. */
const withSender = (test: (send: (schema: any, payload: unknown) => Promise<string>) => Promise<void>) =>
  withKit([work], ({ kit, template }) =>
    test(async (schema, payload) => {
      await template.publish(new MessageContract({ exchange: '', key: 'work', schema }), payload);
      return kit.sent().at(-1).body.toString();
    }),
  );

describe('what is sent', () => {
  const large = 2n ** 60n + 1n;
  class Wrapper {
    readonly #value: unknown;
    constructor(value: unknown) {
      this.#value = value;
    }
    get value() {
      return this.#value;
    }
  }
  class Entity {
    id = 1;
    hash = 'secret';
  }
  const id = z.object({ id: z.int() });

  it.each<[string, unknown, unknown, string]>([
    [
      'a Date for a string',
      z.object({ at: z.iso.datetime() }),
      { at: new Date(0) },
      '{"at":"1970-01-01T00:00:00.000Z"}',
    ],
    ['a bigint that is coerced', z.object({ n: z.coerce.bigint() }), { n: large, x: 1 }, `{"n":${large}}`],
    [
      'no stripped field',
      z.object({ all: z.array(id) }),
      { all: [{ id: 1, hash: 'x' }], y: 1 },
      '{"all":[{"id":1}]}',
    ],
    ['none under Valibot', v.object({ id: v.number() }), { id: 1, hash: 'x' }, '{"id":1}'],
    ['none of an instance', id, new Entity(), '{"id":1}'],
    ['none for an empty schema', z.object({}), new Entity(), '{}'],
    ['none named __proto__', id, JSON.parse('{"id":1,"__proto__":{"a":1}}'), '{"id":1}'],
    [
      'none beside a random default',
      id.extend({ r: z.number().default(Math.random) }),
      new Entity(),
      '{"id":1}',
    ],
    ['none beside an async check', id.refine(async () => true), new Entity(), '{"id":1}'],
    ['none for a frozen output', id.readonly(), new Entity(), '{"id":1}'],
    ['a field that is renamed', id.transform((it) => ({ ref: it.id })), new Entity(), '{"id":1}'],
    ['all for a loose schema', id.loose(), new Entity(), '{"id":1,"hash":"secret"}'],
    [
      'what is passed on unread',
      z.object({ a: z.unknown() }),
      { a: { b: [{ c: 1 }] }, x: 1 },
      '{"a":{"b":[{"c":1}]}}',
    ],
    [
      'what is frozen unread',
      z.object({ a: z.any().readonly() }),
      { a: { b: { c: 1 } }, x: 1 },
      '{"a":{"b":{"c":1}}}',
    ],
    ['what is wrapped unread', z.any().transform((it) => new Wrapper(it)), { a: 1 }, '{"a":1}'],
    ['what is only listed', z.any().transform((it) => Object.keys(it)), { a: 1 }, '{"a":1}'],
    ['what is only asked for', z.any().transform((it) => 'a' in it), { a: 1, x: 1 }, '{"a":1}'],
    ['what is read later', z.any().transform((it) => ({ get: () => it.a })), { a: 1 }, '{"a":1}'],
    [
      'none of an object that lacks all its optional fields',
      z.object({ user: z.object({ name: z.string().optional() }) }).transform((it) => it.user.name ?? ''),
      { user: new Entity() },
      '{"user":{}}',
    ],
    ['none named as a method of every object', id, { id: 1, valueOf: 'x' }, '{"id":1}'],
    ['text', z.string(), 'hello', 'hello'],
  ])('has %s', (_, schema, payload, body) =>
    withSender(async (send) => expect(await send(schema, payload)).toBe(body)),
  );

  it("has the fields of another class's instance by the rules of both classes", () => {
    class User {
      @Expose({ name: 'user_id' }) id!: number;
      @Exclude() hash?: string;
    }
    class Row extends Entity {
      @Exclude() salt = 'secret';
    }
    class Document {
      toJSON = () => ({ id: 1, hash: 'secret' });
    }
    const contract = new MessageContract({ exchange: '', key: 'work', type: User });
    return withKit([work], async ({ kit, template }) => {
      for (const it of [new Entity(), new Row(), new Document()]) await template.publish(contract, it);

      expect(kit.sent().map((it: any) => it.body.toString())).toEqual(Array(3).fill('{"user_id":1}'));
    });
  });

  it.each<[string, unknown, unknown, RegExp]>([
    ['a wrong field', id, { id: 'x' }, /"work" was not sent.*id: .*string\.$/],
    [
      'a Date that would arrive as a string',
      z.object({ at: z.date() }),
      { at: new Date() },
      /at: .*a Date is a string/,
    ],
    [
      'a bigint that would arrive as a number',
      v.object({ n: v.bigint() }),
      { n: 1n },
      /n: .*a bigint is a number/,
    ],
    ['a number that would arrive as digits', z.object({ n: z.number() }), { n: 2 ** 60 }, /n: /],
    ['a Set that would arrive as a list', z.object({ s: z.set(z.int()) }), { s: new Set() }, /s: /],
    ['a schema that throws', id.refine(() => JSON.parse('{')), { id: 1 }, /was not sent/],
  ])('is nothing for %s', (_, schema, payload, message) =>
    withSender((send) =>
      expect(send(schema, payload)).rejects.toMatchObject({
        code: 'INVALID_MESSAGE',
        message: expect.stringMatching(message),
      }),
    ),
  );

  it('gives the handler what the schema makes of the payload, whatever else that holds', () => {
    const schema = z.object({
      id: z.int(),
      free: z.unknown(),
      lines: z.array(z.object({ n: z.int() }).transform(({ n }) => n)),
    });
    const line = fc.record({ n: fc.integer(), secret: fc.string() }, { requiredKeys: ['n'] });
    const free = fc.dictionary(
      fc.stringMatching(/^[a-c]{1,3}$/),
      fc.oneof(fc.integer(), fc.array(fc.record({ k: fc.string() }))),
    );
    const payloads = fc.record({ id: fc.integer(), free, lines: fc.array(line), secret: fc.jsonValue() });

    return withSender((send) =>
      fc.assert(
        fc.asyncProperty(payloads, async (payload) => {
          const body = await send(schema, payload);
          expect(schema.parse(JSON.parse(body))).toEqual(schema.parse(payload));
          expect(body).not.toContain('"secret":');
        }),
        { seed: 1, numRuns: 50 },
      ),
    );
  });
});

describe('in the test kit', () => {
  it("delivers and lists by contract, and sends a duplicate's kept result to its own handler's address", () => {
    const result = (key: string) =>
      new MessageContract({ exchange: orders, key, schema: z.object({ ok: z.boolean() }) });
    const [Old, New] = [result('done.old'), result('done.new')];
    let calls = 0;
    @Injectable()
    @RabbitListener({ queues: work, idempotent: true })
    class Listener {
      @RabbitHandler({ contract: Placed })
      @SendTo(Old)
      old() {
        return { ok: true };
      }

      @RabbitHandler({ contract: PlacedV2 })
      @SendTo(New)
      current() {
        calls++;
        return { ok: false };
      }
    }

    return withKit(
      [Listener, BindingBuilder.bind(new Queue('done')).to(orders).with('done.*')],
      async ({ kit }: { kit: RabbitTestKit }) => {
        await kit.deliver(Placed, { id: 1 });
        for (let i = 0; i < 2; i++)
          await kit.deliver('orders', 'order.placed', { ref: 'a' }, { messageId: 'm' });

        expect(kit.sent(Old).map(({ payload }) => payload.ok)).toEqual([true]);
        expect(kit.sent(New).map(({ payload }) => payload.ok)).toEqual([false, false]);
        expect(calls).toBe(1);
        await expect(kit.deliver(Placed, { id: 0.5 })).rejects.toMatchObject({ code: 'INVALID_MESSAGE' });
      },
      { idempotencyStore: new MemoryIdempotencyStore() },
    );
  });

  it('names the right method if publish and convertAndSend are mixed up', () =>
    withKit([], async ({ template }) => {
      const untyped: any = template;

      await expect(untyped.publish('orders', 'order.placed', {})).rejects.toThrow('use convertAndSend()');
      await expect(untyped.convertAndSend(Placed, { id: 1 })).rejects.toThrow('use publish(contract');
    }));

  it("does not pass a contract's version on with forwarded headers", () =>
    withKit([new Queue('next')], async ({ kit, template, registry }) => {
      await registry.register(
        { id: 'a', queues: work, contract: PlacedV2 },
        (_: unknown, { headers }: MessageContext) => template.convertAndSend('', 'next', {}, { headers }),
      );

      await kit.deliver(PlacedV2, { ref: 'a' }, { headers: { tenant: 'eu' } });

      expect(kit.sent()[0].headers).toEqual({ tenant: 'eu' });
    }));

  it.each([
    [{ format: 'pdf' }, ['zip eu', 'zip us']],
    [{ format: 'zip', region: 'eu' }, ['zip eu']],
  ])('binds a contract with headers unless the stated binding %j is narrower', (stated, expected) => {
    const exchange = new HeadersExchange('files');
    const Zip = new MessageContract({ exchange, headers: { format: 'zip' }, schema: z.string() });
    const inbox = new Inbox();
    @Injectable()
    class Listener {
      @RabbitListener({ bindings: { queue: work, exchange, arguments: stated }, contract: Zip })
      take(text: string) {
        inbox.push(text);
      }
    }

    return withKit([Listener], async ({ kit }: { kit: RabbitTestKit }) => {
      for (const region of ['eu', 'us'])
        await kit.deliver(Zip, `zip ${region}`, { headers: { region } }).catch(() => {});
      expect(inbox.items).toEqual(expected);
    });
  });

  it('leaves a narrower binding alone, and reads dead letters with bind: false', () => {
    const Paid = new MessageContract({ exchange: orders, key: 'order.*.paid', schema: Placed.schema });
    const inbox = new Inbox();
    @Injectable()
    class Listener {
      @RabbitListener({
        bindings: { queue: work, exchange: orders, key: 'order.eu.paid' },
        contract: Paid,
        retry: false,
      })
      fail() {
        throw new Error('no');
      }

      @RabbitListener({ queues: 'work.dlq', contract: Paid, bind: false })
      dead(order: PayloadOf<typeof Paid>) {
        inbox.push(order);
      }
    }

    return withKit([Listener, new Queue('work.dlq')], async ({ kit }: { kit: RabbitTestKit }) => {
      await expect(kit.deliver(Paid, { id: 1 }, { routingKey: 'order.us.paid' })).rejects.toThrow('no queue');
      await kit.deliver(Paid, { id: 2 }, { routingKey: 'order.eu.paid' });
      expect(inbox.items).toEqual([{ id: 2 }]);
    });
  });
});

describe('mistakes', () => {
  const { schema } = Placed;
  const method = (...all: object[]) => {
    class Listener {}
    all.forEach((options, index) => {
      (Listener.prototype as any)[`m${index}`] = () => {};
      RabbitListener({ queues: work, ...options })(Listener.prototype, `m${index}`, {});
    });
    return Listener;
  };
  const dlx = new FanoutExchange('dlx');
  const inbox = new Inbox();

  it.each<[object, string]>([
    [{ exchange: orders, schema }, 'needs a key'],
    [{ exchange: '', schema }, "a queue's name"],
    [{ exchange: new HeadersExchange('h'), schema }, 'needs the headers'],
    [{ ...placed, schema, headers: { a: 1 } }, 'does not route by them'],
    [{ exchange: 'orders', key: undefined, schema }, 'undefined as its key'],
    [{ exchange: undefined, schema }, 'is a setting unset'],
    [placed, 'either a schema or a type'],
    [{ ...placed, schema, type: Date }, 'either a schema or a type'],
    [{ ...placed, schema, reply: schema }, 'reply: expected { schema } or { type }'],
    [{ ...placed, schema, version: 0 }, 'version'],
    [{ ...placed, schema, routingKey: 'a' }, 'routingKey'],
  ])('refuses the contract %#', (options, text) => {
    expect(() => new MessageContract(options as never)).toThrow(text);
  });

  it.each<[string, unknown[], object?]>([
    ['imported in a cycle', [method({ contract: undefined })]],
    ['imported in a cycle', [method({ contract: [Placed, undefined] })]],
    ['imported in a cycle', [listenerOf(inbox, { a: { contract: undefined, isDefault: true } })]],
    ['Remove "schema"', [method({ contract: Placed, schema })]],
    ['cannot be told apart', [method({ contract: [Placed, new MessageContract({ ...placed, schema })] })]],
    ['a message has one handler', [listenerOf(inbox, { a: Placed, b: Placed })]],
    ['takes no type, key or isDefault', [listenerOf(inbox, { a: { contract: Placed, key: 'a' } })]],
    ['no handler for it', [listenerOf(inbox, { a: Placed }, { contract: [Placed, PlacedV2] })]],
    ['by turns', [method({ contract: Placed }, { contract: PlacedV2 })]],
    [
      'Listen to that queue',
      [method({ contract: new MessageContract({ exchange: '', key: 'other', schema }) })],
    ],
    ['dead-letter queue "a.dlq"', [method({ queues: 'a.dlq', contract: Placed })]],
    [
      'dead-letter queue "work"',
      [
        method({ contract: Placed }),
        QueueBuilder.durable('a').deadLetterExchange(dlx).build(),
        BindingBuilder.bind(work).to(dlx),
      ],
    ],
    [
      'each need a reply',
      [
        method({
          contract: new MessageContract({ ...placed, schema, reply: { schema } }),
          batch: { size: 2 },
        }),
      ],
    ],
    ['must state "batch"', [method({ contract: Placed })], { listenerDefaults: { batch: { size: 2 } } }],
  ])('fails the boot: %s', async (text, providers, options = {}) => {
    await expect(withKit(providers, async () => {}, options)).rejects.toThrow(text);
  });

  it('refuses @SendTo with a pattern and no key', () => {
    const contract = new MessageContract({ exchange: orders, key: 'order.#', schema });

    expect(() => SendTo(contract)).toThrow('needs a routingKey that matches "order.#"');
    expect(() => SendTo(contract, 'order.a')).not.toThrow();
  });
});
