import assert from 'node:assert';
import { getEventListeners } from 'node:events';
import { describe, expect, it } from '@jest/globals';
import {
  assertEncodable,
  BindingBuilder,
  FanoutExchange,
  HeadersExchange,
  MemoryIdempotencyStore,
  Queue,
  type Message,
} from 'nestjs-warren';
import { until } from '#servers';
import { useHarness } from './support/harness.js';
import { Inbox } from './support/inbox.js';
import { codeOf, numbers } from './support/values.js';

const h = useHarness();
const work = new Queue('work');
const toWork = (exchange: string) => BindingBuilder.bind(work).to(new FanoutExchange(exchange));

it('gives each message a UUID of its own', async () => {
  const ids = new Inbox<string>();
  const { template, registry } = await h.boot();
  await registry.register({ id: 'ids', queues: new Queue('ids') }, (_: unknown, { properties }) =>
    ids.push(properties.messageId!),
  );
  await template.convertAndSendAll('', 'ids', numbers(1000));

  const all = await ids.take(1000);
  expect(new Set(all).size).toBe(1000);
  expect(all.filter((id) => !/^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[\da-f]{4}-[\da-f]{12}$/.test(id))).toEqual(
    [],
  );
});

it('sends persistent JSON with an id and a timestamp', async () => {
  const { template } = await h.boot([work]);

  await template.convertAndSend('', 'work', { a: 1 });

  const { content, properties } = await h.take('work');
  expect(content.toString()).toBe('{"a":1}');
  expect(properties).toMatchObject({ contentType: 'application/json', deliveryMode: 2, headers: {} });
  expect(properties.messageId).toMatch(/^[0-9a-f-]{36}$/);
  expect(Math.abs(properties.timestamp - Date.now() / 1000)).toBeLessThan(60);
});

it('sends the bytes that a Buffer held at the call, although the caller reuses it', async () => {
  const { template } = await h.boot([work]);
  const buffer = Buffer.alloc(1);
  function* chunks() {
    for (const it of 'cd') yield buffer.fill(it);
  }

  // They all wait for the first channel to open.
  await Promise.all([
    template.convertAndSend('', 'work', buffer.fill('a'), { headers: { copy: buffer } }),
    template.send('', 'work', { body: buffer.fill('b'), properties: {} }),
    template.convertAndSendAll('', 'work', chunks()),
  ]);

  const first = await h.take('work');
  expect([first.content, first.properties.headers!.copy].map(String)).toEqual(['a', 'a']);
  for (const it of 'bcd') expect(String((await h.take('work')).content)).toBe(it);
});

it('names a post-processor that is async as the cause of a failed send', async () => {
  class Encrypt {
    postProcessMessage = () => Promise.reject(new Error('no key')) as never;
  }
  const { template } = await h.boot([work], { template: { beforeSendPostProcessors: [new Encrypt()] } });

  await expect(template.convertAndSend('', 'work', 1)).rejects.toThrow(/Encrypt.*must not be async/);
});

it('sends a ready message, with options over its own properties, and changes neither', async () => {
  const { template } = await h.boot([work]);
  const properties = Object.freeze({ type: 'own', appId: 'app', headers: Object.freeze({ a: 1, b: 1 }) });
  const options = Object.freeze({
    type: 'option',
    priority: 3,
    expiration: 60_000,
    correlationId: 'c',
    headers: Object.freeze({ b: 2, at: new Date(0), bytes: new Uint8Array([1]), none: undefined }),
  });

  await template.send('', 'work', { body: Buffer.from('x'), properties }, options);

  expect((await h.take('work')).properties).toMatchObject({
    type: 'option',
    appId: 'app',
    priority: 3,
    expiration: '60000',
    correlationId: 'c',
    headers: { a: 1, b: 2, at: '1970-01-01T00:00:00.000Z', bytes: Buffer.from([1]) },
  });
});

it('rejects exactly the unroutable sends among many', async () => {
  const { template } = await h.boot([work]);

  const codes = await Promise.all(
    numbers(300).map((n) => codeOf(template.convertAndSend('', n % 3 ? 'work' : 'nowhere', n))),
  );

  expect(codes).toEqual(numbers(300).map((n) => (n % 3 ? 'ok' : 'UNROUTABLE')));
  expect(await h.depth('work')).toBe(200);
  await template.convertAndSend('', 'nowhere', 1, { mandatory: false });
});

it('tells returns apart when sends share an id, an exchange and a key', async () => {
  const { template } = await h.boot([
    BindingBuilder.bind(work).to(new HeadersExchange('h')).where('go').matches(true),
  ]);

  const codes = await Promise.all(
    numbers(20).map((n) =>
      codeOf(template.convertAndSend('h', '', n, { messageId: 'same', headers: { go: n % 2 === 0 } })),
    ),
  );

  expect(codes).toEqual(numbers(20).map((n) => (n % 2 === 0 ? 'ok' : 'UNROUTABLE')));
});

it('calls each callback once, and survives callbacks that throw', async () => {
  const calls = new Inbox();
  const { template } = await h.boot([work]);
  template.setReturnsCallback(({ routingKey, replyCode, body }) => {
    calls.push(['return', routingKey, replyCode, body.toString()]);
    throw new Error('broken');
  });
  template.setConfirmCallback(async (correlationData, ack, cause) => {
    calls.push([correlationData, ack, cause?.code]);
    throw new Error('broken');
  });

  await template.convertAndSend('', 'work', 1, { correlationData: 'a' });
  await codeOf(template.convertAndSend('', 'nowhere', 2, { correlationData: 'b' }));
  await codeOf(template.convertAndSend('', 'work', NaN, { correlationData: 'c' }));

  expect(calls.items).toEqual([
    ['a', true, undefined],
    ['return', 'nowhere', 312, '2'],
    ['b', false, 'UNROUTABLE'],
    ['c', false, 'INVALID_MESSAGE'],
  ]);
});

it('keeps call order for sends that are not awaited', async () => {
  const inbox = new Inbox();
  const { template, registry } = await h.boot([toWork('all')]);

  await Promise.all(numbers(5000).map((n) => template.convertAndSend('all', '', n)));
  await registry.register({ id: 'work', queues: 'work' }, inbox.push);

  expect(await inbox.take(5000)).toEqual(numbers(5000));
});

describe('one bad send fails alone', () => {
  it('to a missing exchange, and nothing else notices', async () => {
    const inbox = new Inbox();
    const changes: unknown[] = [];
    const { app, template, registry, events } = await h.boot([toWork('all')]);
    await registry.register({ id: 'work', queues: 'work' }, inbox.push);
    events.on('connection', (it) => changes.push(it));
    events.on('listener', (it) => changes.push(it));

    const codes = await Promise.all(
      numbers(101).map((n) => codeOf(template.convertAndSend(n === 50 ? 'missing' : 'all', '', n))),
    );

    expect(codes).toEqual(numbers(101).map((n) => (n === 50 ? 'EXCHANGE_NOT_FOUND' : 'ok')));
    await inbox.take(100);
    expect(changes).toEqual([]);
    await app.close();
    expect(inbox.items.length + (await h.depth('work'))).toBe(100);
  });

  it('to an exchange that was deleted after its first use, under load', async () => {
    const inbox = new Inbox();
    const connections: unknown[] = [];
    const { template, registry, events } = await h.boot([toWork('all'), toWork('doomed')]);
    events.on('connection', (it) => connections.push(it));
    await Promise.all(['all', 'doomed'].map((exchange) => template.convertAndSend(exchange, '', [0])));
    await (await h.raw()).deleteExchange('doomed');

    const padding = 'x'.repeat(5000);
    const codes = await Promise.all(
      numbers(2000).map((n) =>
        codeOf(template.convertAndSend(n % 100 === 5 ? 'doomed' : 'all', '', [n, padding])),
      ),
    );

    expect(codes).toEqual(numbers(2000).map((n) => (n % 100 === 5 ? 'EXCHANGE_NOT_FOUND' : 'ok')));
    expect(connections).toEqual([]);
    await registry.register({ id: 'work', queues: 'work' }, ([n]: any) => inbox.push(n));
    await inbox.first((n) => n === 1999);
    expect([...new Set(inbox.items)]).toEqual(numbers(2000).filter((n) => n % 100 !== 5));
  });

  it("with another user's id, which only the broker can judge", async () => {
    const { template } = await h.boot([work]);

    const results = await Promise.allSettled(
      numbers(21).map((n) => template.convertAndSend('', 'work', n, n === 10 ? { userId: 'other' } : {})),
    );

    expect(results.filter(({ status }) => status === 'rejected')).toMatchObject([
      {
        reason: {
          code: 'INVALID_MESSAGE',
          message: expect.stringContaining("user_id property set to 'other'"),
        },
      },
    ]);
    expect(await h.depth('work')).toBe(20);
  });

  const circular: any = {};
  circular.self = circular;
  it.each([
    ['a body over the limit', 'work', Buffer.alloc(2 ** 24 + 1), {}, 'maxMessageBytes'],
    ['a key that is too long', 'é'.repeat(128), 1, {}, 'is 256 bytes long'],
    ['no key', undefined, 1, {}, 'is undefined'],
    ['NaN in a header', 'work', 1, { headers: { a: { b: [NaN] } } }, 'The header "a" holds NaN'],
    ['a double with no value', 'work', 1, { headers: { a: { '!': 'double' } } }, 'holds NaN'],
    ['text as an int', 'work', 1, { headers: { a: { '!': 'int', value: 'x' } } }, 'holds NaN'],
    ['too large a float', 'work', 1, { headers: { a: { '!': 'float', value: 1e39 } } }, 'holds Infinity'],
    ['a symbol in a header', 'work', 1, { headers: { a: Symbol() } }, 'symbol'],
    ['a Map in a header', 'work', 1, { headers: { a: new Map() } }, 'a Map'],
    ['a circular header', 'work', 1, { headers: circular }, 'more than 64 levels'],
    ['an unknown header type', 'work', 1, { headers: { a: { '!': 'odd', value: 1 } } }, 'cannot be encoded'],
    ['headers that are too large', 'work', 1, { headers: { a: 'x'.repeat(70_000) } }, 'Move large values'],
    ['a CC that is no list', 'work', 1, { headers: { CC: 'a' } }, 'must be a list'],
    ['a fractional expiration', 'work', 1, { expiration: 1.5 }, 'expiration must be'],
    ['a numeric id', 'work', 1, { messageId: 5 }, 'messageId must be a string'],
    ['a misspelt option', 'work', 1, { messageID: 'a' }, 'no option "messageID"'],
    ['no payload', 'work', undefined, {}, 'it is undefined'],
    ['a circular payload', 'work', circular, {}, 'circular'],
    ['NaN in the payload', 'work', { amount: NaN }, {}, 'it holds NaN'],
    ['a promise as the payload', 'work', Promise.resolve(1), {}, 'await it first'],
  ])('with %s', async (_, key, payload, options, cause) => {
    const { template } = await h.boot([work]);

    const [before, bad, after] = await Promise.allSettled([
      template.convertAndSend('', 'work', 1),
      template.convertAndSend('', key as string, payload, options as object),
      template.convertAndSend('', 'work', 2),
    ]);

    expect(bad).toMatchObject({
      reason: { code: 'INVALID_MESSAGE', message: expect.stringContaining(cause) },
    });
    expect([before.status, after.status, await h.depth('work')]).toEqual(['fulfilled', 'fulfilled', 2]);
  });
});

it('takes Promise.all of 500,000 sends, however far they are past maxPending and the timeout', async () => {
  const { template } = await h.boot([new Queue('work', { type: 'classic' })], {
    template: { timeout: 5000 },
  });
  const message = { body: Buffer.from('x'), properties: {} };

  await Promise.all(numbers(500_000).map(() => template.send('', 'work', message)));

  expect(await h.depth('work')).toBe(500_000);
}, 240_000);

it('uses two connections and a bounded number of channels for any number of exchanges', async () => {
  const exchanges = numbers(60).map((n) => `e${n}`);
  const { template } = await h.boot([exchanges.map(toWork)]);

  await Promise.all([...exchanges, ...exchanges].map((exchange) => template.convertAndSend(exchange, '', 1)));

  const count = async (what: string) =>
    (await h.vhost.management.get<unknown[]>(`vhosts/${h.vhost.name}/${what}`)).length;
  await until(async () => (await count('connections')) === 2 && (await count('channels')) <= 8);
  expect(await h.depth('work')).toBe(120);
});

it('convertAndSendAll sends what it can, and lists the fate of each payload', async () => {
  const { template } = await h.boot([work]);

  const error = await template
    .convertAndSendAll('', 'work', [1, NaN, 3], { messageId: 'm' })
    .catch((it) => it);

  expect(error).toMatchObject({
    code: 'INVALID_MESSAGE',
    results: [
      { status: 'fulfilled' },
      { status: 'rejected', reason: { code: 'INVALID_MESSAGE' } },
      { status: 'fulfilled' },
    ],
  });
  expect([await h.take('work'), await h.take('work')].map((it) => it.properties.messageId)).toEqual([
    expect.stringMatching(/^m:[\da-f]{16}$/),
    expect.stringMatching(/^m:[\da-f]{16}$/),
  ]);
  await expect(template.convertAndSendAll('', 'work', 'text')).rejects.toThrow('a list of payloads');
});

describe.each([undefined, 2])('a list with a messageId, and pack %p', (pack) => {
  it.each([
    ['different', numbers(10), 'that part'],
    ['different', numbers(10), 'all of it'],
    ['equal', [0, 1, 0, 1, 0, 1, 2, 3, 0, 1], 'that part'],
  ])(
    'of %s payloads, %j, arrives once when it fails in part and %s is sent again',
    async (_, payloads, what) => {
      const inbox = new Inbox<number>();
      let room = 6 / (pack ?? 1);
      const failing = {
        postProcessMessage: (message: Message) => (room-- > 0 ? message : assert.fail('no room')),
      };
      const { template, registry } = await h.boot([], {
        idempotencyStore: new MemoryIdempotencyStore(),
        template: { beforeSendPostProcessors: [failing] },
      });
      await registry.register({ id: 'work', queues: work, idempotent: true, concurrency: 1 }, inbox.push);
      const send = (list: number[]) => template.convertAndSendAll('', 'work', list, { messageId: 'm', pack });
      const { results } = await send(payloads).catch((it) => it);

      room = Infinity;
      await send(payloads.filter((_, index) => what === 'all of it' || results[index].status === 'rejected'));
      await template.convertAndSend('', 'work', -1);

      await inbox.first((n) => n === -1);
      expect(inbox.items.slice(0, -1).sort((a, b) => a - b)).toEqual(payloads.toSorted((a, b) => a - b));
    },
  );
});

it('checks a message without changing it', () => {
  const headers = Object.freeze({ at: new Date(0) });
  const message = { exchange: '', routingKey: 'k', body: Buffer.alloc(0), properties: { headers } };

  assertEncodable(message);

  expect(message.properties.headers).toBe(headers);
  expect(() => assertEncodable({ ...message, properties: { headers: { a: NaN } } })).toThrow('holds NaN');
});

it('gives up any number of sends through one signal, with one listener on it', async () => {
  const { template } = await h.boot([work]);
  const controller = new AbortController();

  const codes = numbers(500).map((n) =>
    codeOf(template.convertAndSend('', 'work', n, { signal: controller.signal })),
  );
  expect(getEventListeners(controller.signal, 'abort')).toHaveLength(1);
  controller.abort();

  expect(new Set(await Promise.all(codes))).toEqual(new Set(['ABORTED']));
  await template.convertAndSend('', 'work', 'last');
  expect(await h.depth('work')).toBe(1);
});

it('gives each of a burst its own headers, whether or not their names change', async () => {
  const inbox = new Inbox();
  const { template, registry } = await h.boot([work]);
  const headersOf = (n: number) =>
    n % 7 === 0 ? { other: n } : n % 5 === 0 ? { n, none: undefined } : { n, none: n };

  await Promise.all(
    numbers(50).map((n) => template.convertAndSend('', 'work', n, { headers: headersOf(n) })),
  );
  await registry.register({ id: 'work', queues: work }, (_, { headers: { n, none, other } }: any) =>
    inbox.push({ n, none, other }),
  );

  expect(await inbox.take(50)).toEqual(numbers(50).map(headersOf));
});
