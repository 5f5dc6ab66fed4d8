import { deflateSync, gzipSync } from 'node:zlib';
import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Expose, Type } from 'class-transformer';
import { IsInt, IsString, ValidateNested } from 'class-validator';
import { z } from 'zod';
import {
  GZipPostProcessor,
  JsonMessageConverter,
  MemoryIdempotencyStore,
  NestMicroserviceConverter,
  Queue,
  RabbitListener,
  type ListenerOptions,
} from 'nestjs-warren';
import { useHarness } from './support/harness.js';
import { Inbox } from './support/inbox.js';

const h = useHarness();

async function listen(options: ListenerOptions = {}, moduleOptions = {}) {
  const inbox = new Inbox();
  const app = await h.boot([], moduleOptions);
  await app.registry.register({ id: 'work', queues: new Queue('work'), ...options }, inbox.push);
  return { ...app, inbox };
}

const parkedError = async () => (await h.take('work.dlq')).properties.headers!['x-exception-message'];

it('reads the same JSON under any label, for a class, a schema and an interface, and as text for a string', async () => {
  const json = '{"name":"Zoë €"}';
  const utf16 = () => Buffer.from(`\ufeff${json}`, 'utf16le');
  const labelled: [string | Buffer, object][] = [
    [json, {}],
    [`\ufeff${json}`, {}],
    ...[
      '',
      'json',
      'application/vnd.acme.order+json',
      'Application/JSON; Charset="UTF-8"',
      'text/plain',
      'text/json',
      'application/octet-stream',
      'application/json; charset=binary',
    ].map((contentType) => [json, { contentType }] as [string, object]),
    ...['UTF-8', 'utf8', 'utf_8', 'identity', 'binary', '8bit', 'none', 'application/json'].map(
      (contentEncoding) => [json, { contentEncoding }] as [string, object],
    ),
    [
      Buffer.from(json.replace('€', '\x80'), 'latin1'),
      { contentType: 'application/json;charset=windows-1252' },
    ],
    [utf16(), { contentEncoding: 'utf-16' }],
    [utf16().swap16(), { contentType: 'text/plain', contentEncoding: 'UTF-16' }],
    [gzipSync(json), { contentEncoding: 'GZIP', contentType: 'application/octet-stream' }],
    [deflateSync(json), { contentEncoding: 'deflate' }],
    [gzipSync(utf16().swap16()), { contentEncoding: 'gzip:UTF-16' }],
  ];
  class Person {
    @IsString() name!: string;
  }
  const seen = { class: new Inbox(), schema: new Inbox(), interface: new Inbox(), string: new Inbox() };
  @Injectable()
  class Listener {
    @RabbitListener({ queues: new Queue('class') })
    asClass(person: Person) {
      seen.class.push({ name: person.name });
    }
    @RabbitListener({ queues: new Queue('schema'), schema: z.object({ name: z.string() }) })
    bySchema(person: unknown) {
      seen.schema.push(person);
    }
    @RabbitListener({ queues: new Queue('interface') })
    asInterface(person: { name: string }) {
      seen.interface.push(person);
    }
    @RabbitListener({ queues: new Queue('string') })
    asText(text: string) {
      seen.string.push(text);
    }
  }
  const { events } = await h.boot([Listener]);
  events.on('parked', ({ queue, error }) => seen[queue as 'class'].push(error));

  for (const [queue, inbox] of Object.entries(seen)) {
    for (const [body, properties] of labelled) await h.publish('', queue, body, properties);
    expect(await inbox.take(labelled.length)).toEqual(
      labelled.map(() => (queue === 'string' ? json : { name: 'Zoë €' })),
    );
  }
});

it('leaves text and bytes that are no JSON object or array as they are', async () => {
  const { template, inbox } = await listen();
  const payloads = ['[INFO] started', '{name} joined', '"quoted"', '12', Buffer.from('{\xff', 'latin1')];

  await template.convertAndSendAll('', 'work', payloads);

  expect(await inbox.take(payloads.length)).toEqual(payloads);
});

it('gives a Buffer parameter the bytes that came, compressed or not', async () => {
  const { inbox } = await listen({ payloadType: Buffer as any });

  await h.publish('', 'work', gzipSync('{}'), { contentEncoding: 'gzip' });

  expect(await inbox.first()).toEqual(gzipSync('{}'));
});

it('inflates packs, replies and envelopes with no post-processor set, up to 64 MiB', async () => {
  const { template, registry, inbox } = await listen();
  const converter = new NestMicroserviceConverter();
  const zipping = await h.boot([], { template: { beforeSendPostProcessors: [new GZipPostProcessor()] } });
  await zipping.registry.register({ id: 'echo', queues: new Queue('echo') }, (it) => it);
  await registry.register({ id: 'nest', queues: new Queue('nest'), converter }, (it) => it);

  await zipping.template.convertAndSendAll('', 'work', [1, 2], { pack: 2 });
  await h.publish('', 'work', gzipSync(Buffer.alloc(2 ** 26 + 1, ' ')), { contentEncoding: 'gzip' });

  expect(await inbox.take(2)).toEqual([1, 2]);
  expect(await template.convertSendAndReceive('', 'echo', { a: 1 })).toEqual({ a: 1 });
  expect(await zipping.template.convertSendAndReceive('', 'nest', { a: 1 }, { converter })).toEqual({ a: 1 });
  expect(await parkedError()).toContain('inflates to more than 67108864 bytes');
});

describe('a number that JavaScript would round', () => {
  it('arrives as its digits, and every other as a number', async () => {
    const { inbox } = await listen();
    const exact = [
      '1851234567890123457',
      '-9007199254740992',
      '12345678901234567.89',
      '1e400',
      '1e-400',
      '-2.5E+400',
      '99999e305',
    ];
    const numbers = [
      '9007199254740991',
      '0.30000000000000004',
      '0.10000000000000001',
      '1.5000000000000000000',
      '6.02e23',
      '1e300',
      '5e-324',
    ];

    for (const digits of [...exact, ...numbers]) await h.publish('', 'work', `{"a":0, "a": [ ${digits}]}`);
    await h.publish('', 'work', exact[0]!);

    expect(await inbox.take(exact.length + numbers.length + 1)).toEqual([
      ...[...exact, ...numbers.map(Number)].map((it) => ({ a: [it] })),
      exact[0],
    ]);
  });

  it('is never taken for a duplicate of its neighbour', async () => {
    const idempotent = { key: ({ id }: any) => `order:${id}` };
    const { inbox } = await listen(
      { idempotent, concurrency: 1 },
      { idempotencyStore: new MemoryIdempotencyStore() },
    );

    for (const last of [7, 8, 7, 9]) await h.publish('', 'work', `{"id":185123456789012345${last}}`);

    expect((await inbox.take(3)).map(({ id }) => id.at(-1))).toEqual(['7', '8', '9']);
  });

  it.each([
    ['JSON', new JsonMessageConverter({ largeIntegers: 'bigint' })],
    ["Nest's envelope", new NestMicroserviceConverter({ largeIntegers: 'bigint' })],
  ])('goes both ways as a bigint in %s', async (_, converter) => {
    const { template, registry } = await h.boot([], { template: { converter } });
    await registry.register({ id: 'next', queues: new Queue('next') }, ({ id }: any) => ({
      id: id + 1n,
      n: 1,
    }));

    expect(await template.convertSendAndReceive('', 'next', { id: 2n ** 63n })).toEqual({
      id: 2n ** 63n + 1n,
      n: 1,
    });
  });

  it('is parked where a class wants a number, and kept where it wants a bigint', async () => {
    class Order {
      @IsInt() checked = 0;
      @Type(() => Number) converted?: number;
      @Type(() => BigInt) exact?: bigint;
    }
    const { inbox } = await listen({ payloadType: Order });

    await h.publish('', 'work', '{"checked":1851234567890123457}');
    expect(await parkedError()).toContain('checked must be an integer');
    await h.publish('', 'work', '{"converted":1851234567890123457}');
    expect(await parkedError()).toContain('would round');
    await h.publish('', 'work', '{"exact":1851234567890123457}');
    expect((await inbox.first()).exact).toBe(1851234567890123457n);
  });
});

describe('data that a class says nothing about', () => {
  class Team {
    @IsString() name!: string;
    greet() {
      return 'hello';
    }
  }
  class Race {
    @Type(() => Team) @ValidateNested() team?: Team;
  }

  it('passes unchanged, whatever its keys', async () => {
    const { inbox } = await listen({ payloadType: Race });
    const odd = '"constructor":"Ferrari","toString":1,"__proto__":{"admin":true}';
    const body = `{"team":{"name":"x",${odd}},"car":{${odd}},"words":[{${odd}}],${odd}}`;

    await h.publish('', 'work', body);

    const race = await inbox.first();
    const entries = (it: any): any =>
      typeof it === 'object' ? new Map(Object.entries(it).map(([k, v]) => [k, entries(v)])) : it;
    expect(entries(race)).toEqual(entries(JSON.parse(body)));
    expect([Object.getPrototypeOf(race), Object.getPrototypeOf(race.team)]).toEqual([
      Race.prototype,
      Team.prototype,
    ]);
  });

  it('neither turns validation off nor replaces a method', async () => {
    const { inbox } = await listen({ payloadType: Race });

    await h.publish('', 'work', '{"constructor":"x","team":{"constructor":"x","name":5}}');
    await h.publish('', 'work', '{"team":{"name":"x","greet":5}}');

    expect(await parkedError()).toContain('team.name must be a string');
    expect((await inbox.first()).team.greet()).toBe('hello');
  });

  it('may be a map of 200,000 keys, which quadratic work would not finish', async () => {
    const { template, inbox } = await listen({ payloadType: Race });
    const wide = Object.fromEntries(Array.from({ length: 200_000 }, (_, n) => [`k${n}`, n]));

    await template.convertAndSend('', 'work', Object.assign(new Race(), wide, { wide }));

    const race = await inbox.first();
    expect([race.k199999, Object.keys(race.wide).length]).toEqual([199_999, 200_000]);
  }, 20_000);
});

describe('without a broker', () => {
  const converter = new JsonMessageConverter();
  const read = (body: string | Buffer, contentType = 'application/json', type?: any) =>
    converter.fromMessage({ body: Buffer.from(body), properties: { contentType } }, type) as any;
  const as = (type: any, body: string) =>
    new JsonMessageConverter({ typeIds: { it: type } }).fromMessage({
      body: Buffer.from(body),
      properties: { contentType: 'application/json', headers: { __TypeId__: 'it' } },
    });

  it('believes a byte-order mark over the label, and garbles nothing that is labelled as ASCII', () => {
    const utf16 = Buffer.from('\ufeff{"a":"ë"}', 'utf16le');

    expect([
      read(utf16, 'text/plain; charset=utf-16be'),
      read(utf16, 'application/octet-stream'),
      read('\ufeff{"a":"ë"}', 'text/plain; charset=iso-8859-1'),
      read('{"a":"ë"}', 'text/plain; charset=US-ASCII'),
    ]).toEqual(Array(4).fill({ a: 'ë' }));
    expect(() => read(Buffer.from('fffe000061000000', 'hex'), 'text/plain')).toThrow('not text');
  });

  it('refuses JSON that is invalid in its charset, even if it is labelled as bytes', () => {
    const other = Buffer.from('{"\xff\x01', 'latin1');

    expect(() => read(Buffer.from('{"a":"ë"}', 'latin1'), 'application/octet-stream')).toThrow('not text');
    expect(read(other, 'application/octet-stream')).toEqual(other);
  });

  it('reads a long text beside a large number in memory of about its size', () => {
    const texts = ['a'.repeat(8e6), '"\\'.repeat(1e5), '\\', '":1,', ''];
    const body = `{"texts":${JSON.stringify(texts)},"\\"" :1851234567890123457}`;

    const before = process.memoryUsage().heapUsed;
    const value = read(body);

    expect(process.memoryUsage().heapUsed - before).toBeLessThan(10 * body.length);
    expect(value).toEqual({ texts, '"': '1851234567890123457' });
  });

  it('neither rounds nor garbles a value for @Type, and quotes none in its error', () => {
    class Order {
      @Type(() => Number) count?: number;
      @Type(() => BigInt) id?: bigint;
      @Type(() => String) note?: string;
      @Type(() => Buffer) file?: Buffer;
    }
    const objects = { count: { a: 1 }, id: { a: 1 }, note: { toString: 1 }, file: { length: 9 } };

    for (const prefix of ['+', '0', ' '])
      expect(() => as(Order, `{"count":"${prefix}1851234567890123457"}`)).toThrow('would round');
    for (const id of ['""', 'true', '"secret"'])
      expect(() => as(Order, `{"id":${id}}`)).toThrow(/^@Type\(\(\) => BigInt\) needs a whole number$/);
    expect(as(Order, JSON.stringify(objects))).toEqual(objects);
    expect(as(Order, '{"count":"007","note":{"a":1},"file":{"type":"Buffer","data":[1]}}')).toEqual({
      count: 7,
      note: { a: 1 },
      file: Buffer.of(1),
    });
  });

  it('gives a field the key that @Expose names, whatever else has that name', () => {
    class Car {
      @Expose({ name: 'id' }) externalId?: string;
      @Type(() => Number) id?: number;
      @Expose({ name: 'constructor' }) maker?: string;
    }

    expect(as(Car, '{"id":"5"}')).toEqual({ externalId: '5' });
  });
});
