import { afterEach, expect, it, jest } from '@jest/globals';
import {
  MemoryIdempotencyStore,
  RetryAfterError,
  RetryInterceptorBuilder,
  type IdempotencyStore,
  type ListenerOptions,
} from 'nestjs-warren';
import { Gate } from '../../rabbitmq/src/delivery/gate/gate.js';
import { MemoryChannel } from '../src/broker/memory-channel.js';
import type { VirtualClock } from '../src/time/virtual-clock.js';
import { numbers, seeded, useWork } from './support/listen.js';

const work = useWork();
afterEach(() => void jest.restoreAllMocks());

interface Job {
  n: number;
  key: number;
  /** The first job of the message that carries it. */
  message: number;
}

function dice(seed: number) {
  const random = seeded(seed);
  const below = (limit: number) => Math.floor(random() * limit);
  return {
    below,
    chance: (share: number) => random() < share,
    pick: <T>(...among: T[]) => among[below(among.length)]!,
  };
}

function randomOptions({ below, chance, pick }: ReturnType<typeof dice>): ListenerOptions {
  const ordered = pick<ListenerOptions['ordered']>(false, false, true, { key: (job: Job) => job.key });
  const batch = !ordered && chance(0.5) ? { size: 2 + below(5), timeout: 40 } : undefined;
  const mode = ordered ? 'stateless' : pick('stateless' as const, 'stateful' as const);
  return {
    ordered,
    batch,
    concurrency: ordered === true ? 1 : 1 + below(4),
    prefetch: (batch?.size ?? 1) + below(12),
    idempotent: chance(0.4),
    ackMode: !batch && chance(0.3) ? 'manual' : 'auto',
    rateLimit: chance(0.4) ? { max: 1 + below(4), duration: 10 + below(60) } : undefined,
    circuitBreaker: chance(0.7) && { failures: 1 + below(4), maxOpenTime: pick(1500, 8000) },
    retry:
      ordered && chance(0.5) ? undefined : RetryInterceptorBuilder[mode]().backOffOptions(20, 2, 100).build(),
    adviceChain: chance(0.3) ? [async (_, proceed) => Promise.resolve().then(proceed)] : undefined,
  };
}

it.each(numbers(Number(process.env.MODEL_SEEDS ?? 60)))('keeps its promises with seed %i', async (seed) => {
  const die = dice(seed);
  const { below, chance, pick } = die;
  const options = randomOptions(die);
  const { ordered, rateLimit, concurrency } = options;
  const serve = jest.spyOn(Gate.prototype, 'serve');
  const consume = jest.spyOn(MemoryChannel.prototype, 'consume');
  const memory = new MemoryIdempotencyStore();
  const idempotencyStore: IdempotencyStore = {
    runOnce: (claim, run) => kit.clock.sleep(below(8)).then(() => memory.runOnce(claim, run)),
    runBatch: (claims, run) => kit.clock.sleep(below(8)).then(() => memory.runBatch(claims, run)),
  };
  const { kit, registry, events, now, send, listen, state } = await work(options, { idempotencyStore });

  const jobs: Job[] = [];
  while (jobs.length < 24) {
    const message = jobs.length;
    const pack = chance(0.3) ? 2 + below(4) : undefined;
    const members = numbers(pack ?? 1).map((index) => ({
      n: message + index,
      key: ordered === true ? 0 : below(3),
      message,
    }));
    jobs.push(...members);
    await send(members, { pack });
  }
  const poison = new Set(jobs.filter(() => options.retry && chance(0.08)).map(({ n }) => n));
  const outageFrom = below(100);
  const outageUntil = outageFrom + pick(0, 50, 2500);

  const faults: string[] = [];
  const check = (holds: unknown, fault: string) => holds || faults.push(`at ${now()}: ${fault}`);
  const running = new Set<Job[]>();
  const starts: number[] = [];
  const successes: number[] = [];
  const hasEnded = (n: number) =>
    successes.includes(n) || kit.parked<Job>().some(({ payload }) => payload.n === n);
  const channels = new Map<AbortSignal, { begun: Set<number>; latest: number[]; notBefore: number[] }>();
  const lastCalls = new Map<number, number>();
  let [stopped, isUpset] = [false, false];
  let recoveries = 0;
  events.on('listener', (it) => it.state === 'recovering' && recoveries++);

  function checkStart(list: Job[], signal: AbortSignal) {
    const channel = channels.get(signal) ?? { begun: new Set(), latest: [], notBefore: [] };
    channels.set(signal, channel);
    check(!signal.aborted, 'a call on a lost channel');
    check(!stopped || list.some(({ message }) => channel.begun.has(message)), 'a call after the stop');
    check(running.size < concurrency!, 'too many calls at once');
    starts.push(now());
    if (rateLimit)
      check(now() - (starts.at(-1 - rateLimit.max) ?? -Infinity) >= rateLimit.duration, 'too fast');
    for (const { n, key, message } of list) {
      if (jobs.filter((it) => it.message === message).length > 1) channel.begun.add(message);
      // After an upset, a retry's copy and its original may both be there.
      const mayBeTwice = isUpset && options.retry?.mode === 'stateful';
      check(mayBeTwice || now() >= (channel.notBefore[n] ?? 0), `${n} came sooner than it asked`);
      if (!ordered) continue;
      check(![...running].flat().some((it) => it.key === key), `${n} ran beside its key`);
      check(n >= (channel.latest[key] ?? 0), `${n} ran after a later one`);
      check(
        jobs.slice(0, n).every((it) => it.key !== key || hasEnded(it.n)),
        `${n} passed an earlier one`,
      );
      channel.latest[key] = n;
      lastCalls.set(key, n);
    }
    return channel;
  }

  async function handle(payload: Job | Job[], contexts: any) {
    const list = [payload].flat();
    const { signal, stopping } = [contexts].flat()[0];
    const channel = checkStart(list, signal);
    running.add(list);
    await kit.clock.sleep(pick(0, 1, 5, 30));
    running.delete(list);
    if (chance(0.3)) stopping.throwIfAborted();
    if (chance(0.06)) {
      for (const { n } of list) channel.notBefore[n] = now() + 200;
      throw new RetryAfterError(200);
    }
    const isDown = now() >= outageFrom && now() < outageUntil;
    if (isDown || chance(0.05) || list.some(({ n }) => poison.has(n))) throw new Error('no');
    successes.push(...list.map(({ n }) => n));
  }
  await listen(
    options.ackMode === 'manual'
      ? (job, context) => handle(job, context).then(context.ack, context.nack)
      : handle,
  );

  const upsets = numbers(below(4)).map(() => pick('loss', 'stop'));
  for (const upset of upsets) {
    await kit.advance(pick(below(40), below(200), below(2000)));
    isUpset = true;
    if (upset === 'loss') {
      const latest = consume.mock.calls.findLastIndex(([queue]) => queue === 'work');
      await (consume.mock.contexts[latest] as MemoryChannel).close();
      await registry.start('work');
      await kit.advance(0);
      continue;
    }
    const stopping = registry.stop('work');
    stopped = true;
    await kit.idle();
    await stopping;
    check(running.size === 0, 'a call outlived the stop');
    stopped = false;
    await registry.start('work');
  }
  await kit.idle();

  expect(faults).toEqual([]);
  expect(jobs.filter(({ n }) => !hasEnded(n))).toEqual([]);
  // The broker closes a channel on which a delivery is settled twice.
  expect(recoveries).toBe(upsets.filter((it) => it === 'loss').length);
  if (upsets.length === 0) expect(successes.length + kit.parked().length).toBe(jobs.length);
  if (options.idempotent && !upsets.includes('loss')) expect(new Set(successes).size).toBe(successes.length);
  if (ordered && !options.idempotent) expect(lastCalls).toEqual(new Map(jobs.map(({ key, n }) => [key, n])));
  if (!options.retry) expect(kit.parked()).toEqual([]);
  expect(state()).toMatch(/consuming|standing-by/);
  const gate = serve.mock.contexts[0] as any;
  expect([
    gate.slots.filter(Boolean).length,
    gate.ready.length,
    gate.unopened.length,
    gate.limiter?.reserved ?? 0,
  ]).toEqual([0, 0, 0, 0]);
  expect([gate.order.last.size, gate.held.bytes]).toEqual([0, 0]);
  await registry.stop('work');
  expect(serve.mock.calls.filter(([consumer]) => (consumer as any).unsettled > 0)).toEqual([]);
  expect(kit.messages('work')).toEqual([]);
  expect((kit.clock as VirtualClock).waits.untilNext).toBe(Infinity);
});
