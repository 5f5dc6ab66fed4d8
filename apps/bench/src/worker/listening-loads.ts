// These work off a backlog that is in the inbox before the worker starts.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Handle } from '../contenders/contender.js';
import { indexOf } from '../work/orders.js';
import { OUTBOX, type Run, type Sample } from '../work/work.js';
import { orderedHandler } from './ordered-handler.js';
import { Meter } from './meter.js';
import { timeArrivals } from './phases.js';
import { session } from './session.js';
import { Tally } from './tally.js';

const FAILS_EVERY = 20;

function workOff(run: Run, handler: (tally: Tally, meter: Meter) => Handle): Promise<Sample> {
  const { tally, meter, sample } = timeArrivals(run);
  return session(run, { destination: OUTBOX, handle: handler(tally, meter) }, () => sample);
}

export function consume(run: Run): Promise<Sample> {
  return workOff(run, (tally) => async (order) => {
    if (run.handlerTime) await sleep(run.handlerTime);
    tally.add(indexOf(order));
  });
}

export function relay(run: Run): Promise<Sample> {
  return workOff(run, (tally, meter) => async (order, send) => {
    const since = performance.now();
    await send(order);
    meter.answered(since);
    tally.add(indexOf(order));
  });
}

export function ordered(run: Run): Promise<Sample> {
  return workOff(run, (tally) => orderedHandler(({ customerId }) => customerId, run.handlerTime, tally));
}

/** Counts only the healthy messages, and ends when the others have come back too. */
export function failing(run: Run): Promise<Sample> {
  const total = run.warmUp + run.count;
  const healthyAmong = (count: number): number => Math.floor(count - count / FAILS_EVERY);
  const [healthy, all, meter] = [new Tally(total), new Tally(total), new Meter(run)];
  const failed = new Uint8Array(total);
  void healthy.at(healthyAmong(run.warmUp), () => meter.start());
  const sample = healthy.at(healthyAmong(total), () => meter.stop(healthyAmong(run.count)));

  const handle: Handle = async (order) => {
    if (run.handlerTime) await sleep(run.handlerTime);
    const index = indexOf(order);
    if (index % FAILS_EVERY !== 0) healthy.add(index);
    else if (!failed[index]) {
      failed[index] = 1;
      throw new Error('The first attempt fails.');
    }
    all.add(index);
  };
  return session(run, { destination: OUTBOX, handle }, async () => all.at(total, () => sample));
}
