import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'amqplib';
import pg from 'pg';
import { indexOf, orderMaker } from '../work/orders.js';
import { INBOX, OUTBOX, type DatabaseLoadName, type Run, type Sample } from '../work/work.js';
import { Meter } from '../worker/meter.js';
import { keepInFlight, timeArrivals, warmAndTime } from '../worker/phases.js';
import { closeAfter } from '../worker/session.js';
import { databaseContender, PARTS, type Service, type ServiceSetup } from './service.js';
import { openWriters } from './writers.js';

const DEPTH_INTERVAL = 10;
const COMMIT_INTERVAL = 10;
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

async function serve(
  run: Run,
  wiring: Pick<ServiceSetup, 'handled' | 'dataSource'>,
  measure: (service: Service) => Promise<Sample>,
): Promise<Sample> {
  const contender = await databaseContender(run);
  return closeAfter(
    await contender.start({ ...run, ...PARTS[run.load as DatabaseLoadName], ...wiring }),
    measure,
  );
}

/** Returns a function that waits until the queue that nobody reads holds `count` messages, and says how many it holds. */
async function watchArrivals({ url }: Run): Promise<(count: number) => Promise<number>> {
  const channel = await (await connect(url, { noDelay: true })).createChannel();
  return async (count) => {
    for (; ; await sleep(DEPTH_INTERVAL)) {
      const { messageCount } = await channel.checkQueue(OUTBOX);
      if (messageCount >= count) return messageCount;
    }
  };
}

export function idempotent(run: Run): Promise<Sample> {
  const { tally, sample } = timeArrivals(run);
  return serve(run, { handled: (order) => tally.add(indexOf(order)) }, () => sample);
}

/** Relays the backlog that is in the outbox before the worker starts. */
export async function drain(run: Run): Promise<Sample> {
  const [arrived, meter] = [await watchArrivals(run), new Meter(run)];
  const measure = async (): Promise<Sample> => {
    const untimed = await arrived(run.warmUp);
    meter.start();
    return meter.stop((await arrived(run.warmUp + run.count)) - untimed);
  };
  // Started first, since a relay may be at work before its application has booted.
  const sample = measure();
  return serve(run, {}, () => sample);
}

/** Commits orders with their events. `finished` waits for what follows from the first `count` of them. */
async function placeOrders(run: Run, finished?: (count: number) => Promise<unknown>): Promise<Sample> {
  const [writers, order] = [await openWriters(run), orderMaker(run.body)];
  return serve(run, { dataSource: writers.dataSource }, (service) => {
    const place = keepInFlight({ inFlight: run.inFlight, group: 1 }, (index) => {
      const placed = order(index);
      return writers.place(placed, (transaction) => service.store(transaction, INBOX, placed));
    });
    return warmAndTime(run, async (from, to, meter) => {
      await place(from, to, meter);
      await finished?.(to);
    });
  });
}

export const write = (run: Run): Promise<Sample> => placeOrders(run);

export const path = async (run: Run): Promise<Sample> => placeOrders(run, await watchArrivals(run));

/** Times each message from just before its COMMIT is sent until its handler is called. */
export async function latency(run: Run): Promise<Sample> {
  const total = run.warmUp + run.count;
  const [writers, order] = [await openWriters(run), orderMaker(run.body)];
  const { tally, meter, sample } = timeArrivals(run);
  const committedAt = new Float64Array(total);
  const handled: ServiceSetup['handled'] = (arrived) => {
    meter.answered(committedAt[indexOf(arrived)] as number);
    tally.add(indexOf(arrived));
  };

  return serve(run, { handled }, async (service) => {
    const place = async (_: unknown, index: number): Promise<void> => {
      // Uneven, so that the commits cannot fall into step with a poll.
      await sleep((index + ((index * GOLDEN_RATIO) % 1)) * COMMIT_INTERVAL);
      await writers.place(order(index), async (transaction) => {
        await service.store(transaction, INBOX, order(index));
        committedAt[index] = performance.now();
      });
    };
    await Promise.all(Array.from({ length: total }, place));
    return sample;
  });
}

/** Its rate is that of the round trips to the database. Its counts are milliseconds. */
export function idle(run: Run): Promise<Sample> {
  let queries = 0;
  // Every contender reaches the database through this method, whoever owns the pool.
  pg.Client.prototype.query = new Proxy(Reflect.get(pg.Client.prototype, 'query'), {
    apply(query, client, parameters) {
      queries++;
      return Reflect.apply(query, client, parameters) as unknown;
    },
  });
  return serve(run, {}, async () => {
    const meter = new Meter(run);
    await sleep(run.warmUp);
    queries = 0;
    meter.start();
    await sleep(run.count);
    return meter.stop(queries);
  });
}
