import { describe, expect, it } from '@jest/globals';
import { DIRECT_REPLY_TO, type RabbitError } from 'nestjs-warren';
import { Backlog } from '../src/publishing/backlog.js';
import { scripted, turn } from './support/scripted-driver.js';
import { codeOf, numbers } from './support/values.js';

const failureOf = (work: Promise<unknown>) => work.catch((it) => it) as Promise<RabbitError>;

/** With the exchange "x" known to exist, so that its sends no longer go alone. */
async function warm(...options: Parameters<typeof scripted>) {
  const app = await scripted(...options);
  await Promise.all([app.template.convertAndSend('x', 'key', 'first'), app.driver.serve()]);
  app.driver.written.length = 0;
  return { ...app, channel: [...app.driver.channels][0]! };
}

it('rejects an unroutable send whose Buffer its converter has reused', async () => {
  const { template, driver, channel } = await warm();
  const buffer = Buffer.from('first');
  const converter = { toMessage: () => ({ body: buffer, properties: {} }), fromMessage() {} };
  const code = codeOf(template.convertAndSend('x', 'nowhere', 1, { converter }));

  // The broker returns the bytes that were written.
  channel.unread[0]!.message = { ...channel.unread[0]!.message, body: Buffer.from(buffer) };
  buffer.fill(0);
  await driver.serve();

  expect(await code).toBe('UNROUTABLE');
});

describe('deadlines', () => {
  it('puts the generated id on a send and a request whose outcome is unknown', async () => {
    const { template, driver, clock } = await scripted({ timeout: 1000 });
    const errors = [template.convertAndSend('a', '', 1), template.convertSendAndReceive('b', '', 1)].map(
      failureOf,
    );
    await turn();

    await clock.advance(1100);

    const [send, request] = ['a', 'b'].map(
      (name) => driver.written.find(({ exchange }) => exchange === name)!.properties.messageId!,
    );
    expect(await Promise.all(errors)).toMatchObject([
      { code: 'PUBLISH_TIMEOUT', outcome: 'unknown', messageId: send },
      { code: 'REPLY_TIMEOUT', outcome: 'unknown', messageId: request },
    ]);
  });

  it('keeps a send and its connection for as long as its bytes leave the socket', async () => {
    const { template, driver, clock, channel } = await warm();
    const code = codeOf(template.convertAndSend('x', 'key', 1));

    for (const _ of numbers(20)) {
      await clock.advance(5000);
      channel.bytesSent++;
    }
    await driver.serve();

    expect([await code, driver.restarts]).toEqual(['ok', []]);
  });

  it('gives up a send that outlasts every connection of a slow link', async () => {
    const { template, driver, clock } = await warm();
    const code = codeOf(template.convertAndSend('x', 'key', 1));

    for (const second of numbers(120)) {
      if (second % 20 === 19) {
        driver.cut();
        driver.restore();
      }
      await clock.advance(1000);
      for (const channel of driver.channels) channel.bytesSent++;
    }

    expect(await code).toBe('PUBLISH_TIMEOUT');
  });

  it('goes on with other sends after a reconnect, although the oldest is never answered', async () => {
    const { template, driver } = await warm();
    void codeOf(template.convertAndSend('x', 'leaderless', 1));
    driver.cut();
    const good = codeOf(template.convertAndSend('x', 'key', 2));

    driver.restore();
    await driver.serve();

    expect(await good).toBe('ok');
  });

  it('gives bytes that have left the socket time to cross, and then replaces the connection', async () => {
    const { template, driver, clock } = await warm({ timeout: 60_000 });
    const code = codeOf(template.convertAndSend('x', 'key', Buffer.alloc(1_000_000)));

    await clock.advance(19_000);
    expect(driver.restarts).toHaveLength(0);
    await clock.advance(2000);
    expect(driver.restarts).toHaveLength(1);

    await driver.serve();
    expect(await code).toBe('ok');
  });

  it('times out a send that the broker passes over, while later ones are confirmed', async () => {
    const { template, driver, clock } = await warm({ timeout: 2000 });
    let code;
    void codeOf(template.convertAndSend('x', 'leaderless', 1)).then((it) => (code = it));

    for (const n of numbers(25)) {
      await Promise.all([template.convertAndSend('x', 'key', n), driver.serve()]);
      await clock.advance(100);
    }

    expect(code).toBe('PUBLISH_TIMEOUT');
  });
});

describe('requests and replies', () => {
  it('has all requests in flight on one channel when replies overtake confirms', async () => {
    const { template, driver } = await scripted();
    const replies = Promise.all(numbers(100).map((n) => template.convertSendAndReceive('x', '', n)));

    await driver.serve('read');
    const [channel] = driver.channels;
    channel!.reply();
    await driver.serve('read');

    expect(channel!.requests).toHaveLength(99);
    await driver.serve('reply');
    expect([await replies, driver.opened]).toEqual([numbers(100), 1]);
  });

  it('writes sends and requests to one exchange in call order', async () => {
    const { template, driver } = await warm();

    const calls = numbers(30).map((n) =>
      n % 3 === 1 ? template.convertSendAndReceive('x', '', n) : template.convertAndSend('x', '', n),
    );
    await Promise.all([...calls, driver.serve()]);

    expect(driver.stored.slice(1).map(({ body }) => Number(body))).toEqual(numbers(30));
  });

  it('keeps a waiting request through sends that the broker refuses', async () => {
    const { template, driver } = await scripted();
    await Promise.all([template.convertSendAndReceive('doomed', '', 0), driver.serve()]);
    const reply = template.convertSendAndReceive('x', '', 'answer');
    await driver.serve('read', 'confirm');
    driver.missing.add('doomed');

    const codes = [
      template.convertAndSend('doomed', '', 1),
      template.convertAndSend('x', '', 1, { userId: 'u' }),
    ].map(codeOf);
    await driver.serve('read', 'confirm');

    expect(await Promise.all(codes)).toEqual(['EXCHANGE_NOT_FOUND', 'INVALID_MESSAGE']);
    await driver.serve();
    expect(await reply).toBe('answer');
  });

  it('writes a direct reply once, however late its confirm is, and even if its connection is lost', async () => {
    const { broker, driver, clock } = await scripted();
    const reply = (text: string) =>
      broker.listenerPublisher.send(
        { exchange: '', routingKey: `${DIRECT_REPLY_TO}.caller`, body: Buffer.from(text), properties: {} },
        { purpose: 'reply', mandatory: false },
      );
    await Promise.all([reply('first'), driver.serve()]);

    await reply('late');
    await clock.advance(5000);
    driver.cut();
    driver.restore();
    await Promise.all([reply('last'), driver.serve()]);

    expect(driver.written.map(({ body }) => String(body))).toEqual(['first', 'late', 'last']);
  });
});

describe('bounds', () => {
  it('refuses sends beyond 2 GiB, even while the broker confirms', async () => {
    const { template, driver } = await warm();
    const body = Buffer.alloc(2 ** 24);

    const codes = Promise.all(
      numbers(130).map(() => codeOf(template.send('x', '', { body, properties: {} }))),
    );
    await driver.serve();

    expect(await codes).toEqual([...Array(128).fill('ok'), 'BUFFER_FULL', 'BUFFER_FULL']);
  });

  it.each([
    [10_000, 2_000_000],
    [3_000_000, 3_000_000],
  ])('with maxPending %i, lets %i sends wait for a broker that confirms', (maxPending, most) => {
    const backlog = new Backlog({ maxPending, maxPendingBytes: 0, timeout: 1 });
    while (!backlog.exceeds('ceiling')) backlog.add(0);
    expect(backlog.size).toBe(most + 1);
  });

  it("spares one exchange's older sends when another's overfill a silent broker's backlog", async () => {
    const { template, driver, clock } = await warm({ maxPending: 3000 });
    const older = Promise.all(numbers(2100).map((n) => codeOf(template.convertAndSend('x', '', n))));
    const newer = Promise.all(numbers(1000).map((n) => codeOf(template.convertAndSend('y', '', n))));

    await clock.advance(5500);
    await driver.serve();

    expect(new Set(await older)).toEqual(new Set(['ok']));
    expect((await newer).filter((it) => it === 'BUFFER_FULL')).toHaveLength(100);
  });

  it('shares a channel among exchanges when the broker allows no more', async () => {
    const { template, driver, clock } = await warm();
    await Promise.all([template.convertAndSend('y', '', 0), driver.serve()]);
    driver.channelMax = 1;

    const codes = ['x', 'y'].map((exchange) => codeOf(template.convertAndSend(exchange, '', 1)));
    await turn();
    await clock.advance(200);

    expect(driver.written.map(({ exchange }) => exchange)).toEqual(['y', 'x', 'y']);
    await driver.serve();
    expect(await Promise.all(codes)).toEqual(['ok', 'ok']);
  });

  it('refuses the newest sends once the broker has been silent for 5 s', async () => {
    const { template, driver, clock } = await warm({ maxPending: 3000 });
    const codes = Promise.all(numbers(3100).map((n) => codeOf(template.convertAndSend('x', '', n))));

    await clock.advance(5500);
    await driver.serve();

    expect(await codes).toEqual([...Array(3000).fill('ok'), ...Array(100).fill('BUFFER_FULL')]);
  });
});

describe('convertAndSendAll', () => {
  let pulled = 0;
  function* counting(count: number) {
    for (pulled = 0; pulled < count;) yield pulled++;
  }
  async function* countingSlowly(count: number) {
    yield* counting(count);
  }

  it.each([counting, countingSlowly])('reads %p only as room appears', async (list) => {
    const { template, driver } = await warm({ maxPending: 100 });

    const sent = template.convertAndSendAll('x', '', list(1000));
    await driver.serve('read');
    expect(pulled).toBe(51);

    await Promise.all([sent, driver.serve()]);
    expect(driver.written.map(({ body }) => Number(body))).toEqual(numbers(1000));
  });

  it('takes an array at once, so that a later send does not overtake it', async () => {
    const { template, driver } = await warm({ maxPending: 10 });

    await Promise.all([
      template.convertAndSendAll('x', '', numbers(100)),
      template.convertAndSend('x', '', 100),
      driver.serve(),
    ]);

    expect(driver.written.map(({ body }) => Number(body))).toEqual(numbers(101));
  });

  it('stops reading an endless list when its signal aborts', async () => {
    const { template } = await warm({ maxPending: 10 });
    const stop = new AbortController();
    const error = failureOf(template.convertAndSendAll('x', '', counting(Infinity), { signal: stop.signal }));

    stop.abort();

    expect(await error).toMatchObject({ code: 'ABORTED', results: { length: pulled } });
  });

  it('stops reading an endless list whose payloads all fail', async () => {
    const { template } = await scripted();
    function* unsendable() {
      for (;;) yield NaN;
    }

    const { code, results } = await failureOf(template.convertAndSendAll('x', 'key', unsendable()));

    expect([code, results?.length]).toEqual(['INVALID_MESSAGE', 10_000]);
  });

  it('reports the fate of what it has read when the list throws', async () => {
    const { template, driver } = await warm();
    async function* broken() {
      yield* [1, 2, 3];
      throw new Error('the cursor is gone');
    }

    const [error] = await Promise.all([
      failureOf(template.convertAndSendAll('x', '', broken(), { pack: 2 })),
      driver.serve(),
    ]);

    expect(error.message).toMatch(/rest of the list was not read.*the cursor is gone/);
    expect(error.results!.map(({ status }) => status)).toEqual(Array(3).fill('fulfilled'));
  });

  it('gives each failed payload the id that a listener would know it by', async () => {
    const { template, driver } = await warm();

    const errors = [{}, { pack: 2 }].map((options) =>
      failureOf(template.convertAndSendAll('x', 'full', [1, 2], options)),
    );
    await driver.serve();

    const [one, two, pack] = driver.written.map(({ properties }) => properties.messageId!);
    const ids = (await Promise.all(errors)).flatMap(({ results }) =>
      results!.map((it: any) => it.reason.messageId),
    );
    expect(ids).toEqual([one, two, `${pack}:0`, `${pack}:1`]);
  });
});
