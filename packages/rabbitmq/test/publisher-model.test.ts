import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import type { RabbitError } from 'nestjs-warren';
import { scripted, turn } from './support/scripted-driver.js';
import { numbers } from './support/values.js';

const TIMEOUT = 20_000;
const MAX_PENDING = 150;
/** What each routing key earns by itself. */
const EARNED: Record<string, string> = {
  nowhere: 'UNROUTABLE',
  full: 'NACKED',
  forbidden: 'ACCESS_REFUSED',
  garbled: 'INVALID_MESSAGE',
};

const often = <T>(weight: number, arbitrary: fc.Arbitrary<T>) => ({ weight, arbitrary });
const mostly = <T>(usual: T, ...others: T[]) =>
  fc.oneof(often(4, fc.constant(usual)), often(1, fc.constantFrom(...others)));
const step = <Name extends string>(...names: Name[]) =>
  fc.record({ is: fc.constantFrom(...names), which: fc.nat(99), count: fc.integer({ min: 1, max: 6 }) });

const send = fc.record({
  is: fc.constant('send' as const),
  exchange: fc.oneof(often(6, fc.constantFrom('a', 'b')), often(1, fc.constantFrom('missing', 'many'))),
  key: mostly('good', 'other', 'leaderless', ...Object.keys(EARNED)),
  kind: mostly('plain', 'request', 'request', 'twin', 'impatient', 'abortable', 'other user'),
  count: fc.integer({ min: 1, max: 4 }),
});
const script = fc.array(
  fc.oneof(
    often(8, send),
    often(12, step('read', 'read', 'confirm', 'reply')),
    often(2, step('serve')),
    often(3, step('wait', 'drain', 'abort', 'close channel', 'cut', 'restore', 'restore', 'block', 'elect')),
  ),
  { minLength: 20, maxLength: 80, size: 'max' },
);
type Script = typeof script extends fc.Arbitrary<infer Steps> ? Steps : never;

interface Call {
  exchange: string;
  key: string;
  kind: string;
  body: Buffer;
  fate?: 'resolved' | RabbitError;
  callbacks: number;
}

async function play(steps: Script) {
  const { driver, clock, template } = await scripted({ timeout: TIMEOUT, maxPending: MAX_PENDING });
  const calls: Call[] = [];
  /** The codes that the script's faults can give to a good send. */
  const excuses = new Set<string>();
  let abort = new AbortController();
  template.setConfirmCallback<Call>((call, ack) => {
    call.callbacks++;
    if (ack && !driver.vouchedFor.has(call.body)) call.callbacks = NaN;
  });

  const start = (exchange: string, key: string, kind: string) => {
    const call: Call = {
      exchange,
      key,
      kind,
      body: Buffer.from(kind === 'twin' ? 'twin' : String(calls.length)),
      callbacks: 0,
    };
    const options = {
      correlationData: call,
      messageId: kind === 'twin' ? 'same' : undefined,
      headers: { unroutable: kind === 'twin' && calls.length % 3 === 0 },
      timeout: kind === 'impatient' ? 100 : undefined,
      signal: kind === 'abortable' ? abort.signal : undefined,
      userId: kind === 'other user' ? 'other' : undefined,
      converter: { toMessage: () => ({ body: call.body, properties: {} }), fromMessage: () => 'reply' },
    };
    calls.push(call);
    const sent = template[kind === 'request' ? 'convertSendAndReceive' : 'convertAndSend'](
      exchange,
      key,
      0,
      options,
    );
    sent.then(
      () => (call.fate = 'resolved'),
      (error) => (call.fate = error),
    );
    if (!driver.up && call.callbacks === 0)
      expect(calls.filter((it) => it.callbacks === 0).length).toBeLessThanOrEqual(MAX_PENDING);
    if (calls.length > MAX_PENDING) excuses.add('BUFFER_FULL');
    if (key === 'leaderless') excuses.add('PUBLISH_TIMEOUT').add('REPLY_TIMEOUT').add('CONNECTION_FAILED');
    if (key === 'forbidden') excuses.add('CONNECTION_FAILED');
  };

  for (const it of steps) {
    if (it.is === 'send') {
      const exchanges =
        it.exchange === 'many'
          ? numbers(20 * it.count).map(String)
          : numbers(it.count).map(() => it.exchange);
      for (const exchange of exchanges) start(exchange, it.key, it.kind);
      continue;
    }
    await turn();
    const channel = [...driver.channels][it.which % driver.channels.size];
    if (it.is === 'read' || it.is === 'confirm' || it.is === 'reply')
      for (const _ of numbers(it.count)) channel?.[it.is](it.which);
    if (it.is === 'serve') await driver.serve();
    if (it.is === 'drain' && channel) channel.bytesSent++;
    if (it.is === 'close channel') channel?.end();
    if (it.is === 'cut' || it.is === 'restore' || it.is === 'block') driver[it.is]();
    if (it.is === 'close channel' || it.is === 'cut') excuses.add('CONNECTION_FAILED');
    if (it.is === 'elect' && (driver.electing = !driver.electing)) excuses.add('NACKED');
    if (it.is === 'abort') {
      abort.abort();
      abort = new AbortController();
    }
    if (it.is === 'wait') {
      await clock.advance(it.count * it.count * 200);
      if (clock.now() >= 10_000) excuses.add('PUBLISH_TIMEOUT').add('REPLY_TIMEOUT').add('CONNECTION_FAILED');
    }
    expect(driver.channels.size).toBeLessThanOrEqual(64);
  }

  driver.electing = false;
  driver.restore();
  // Sends that are never answered take time.
  while (clock.now() < 30 * TIMEOUT && calls.some(({ fate }) => !fate)) {
    await driver.serve();
    if (calls.some(({ fate }) => !fate)) await clock.advance(1000);
    if (clock.now() >= TIMEOUT) excuses.add('PUBLISH_TIMEOUT').add('REPLY_TIMEOUT');
  }
  await driver.serve();
  return { calls, driver, excuses };
}

function check({ calls, driver, excuses }: Awaited<ReturnType<typeof play>>) {
  const written = new Set(driver.written.map(({ body }) => body));
  const stored = new Set(driver.stored.map(({ body }) => body));
  const broken = (promise: string, breaks: (call: Call) => unknown) =>
    expect({ [promise]: calls.filter(breaks).map(({ body }) => String(body)) }).toEqual({ [promise]: [] });
  const errorOf = ({ fate }: Call) => (fate === 'resolved' ? undefined : fate);

  broken('every send settles once', ({ fate, callbacks }) => !fate || callbacks !== 1);
  broken(
    'resolved means confirmed and routed',
    ({ fate, body }) => fate === 'resolved' && !(stored.has(body) && driver.vouchedFor.has(body)),
  );
  broken('not-sent is never written', (it) => errorOf(it)?.outcome === 'not-sent' && written.has(it.body));
  expect(written.size).toBe(calls.filter(({ body }) => written.has(body)).length);
  broken('an error has the id', (it) => errorOf(it) && !errorOf(it)?.messageId);
  broken('a bad send fails alone', (call) => {
    const { exchange, key, kind } = call;
    const code = errorOf(call)?.code;
    const earned = [
      EARNED[key],
      exchange === 'missing' && 'EXCHANGE_NOT_FOUND',
      {
        'other user': 'INVALID_MESSAGE',
        impatient: 'PUBLISH_TIMEOUT',
        abortable: 'ABORTED',
        twin: 'UNROUTABLE',
      }[kind],
    ];
    return code && !earned.includes(code) && !excuses.has(code);
  });

  const firstStored = new Map([...stored].map((body, index) => [body, index]));
  const latest = new Map<string, number>();
  broken('order holds for each exchange', ({ exchange, body, fate }) => {
    if (fate !== 'resolved' || driver.nacked.has(body)) return false;
    const before = latest.get(exchange) ?? -1;
    latest.set(exchange, firstStored.get(body)!);
    return firstStored.get(body)! < before;
  });
}

it('keeps its guarantees whatever the broker does', async () => {
  await fc.assert(
    fc.asyncProperty(script, async (steps) => check(await play(steps))),
    { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 300), endOnFailure: true },
  );
});
