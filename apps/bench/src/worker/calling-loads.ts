// These drive the contender themselves: once through the warm-up, and then through the timed messages.
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Client, Handle } from '../contenders/contender.js';
import { indexOf, orderMaker } from '../work/orders.js';
import { INBOX, OUTBOX, type Run, type Sample } from '../work/work.js';
import { keepInFlight, warmAndTime, type Phase } from './phases.js';
import { session } from './session.js';
import { fail, Tally } from './tally.js';

const POLLERS = 10;
// Keeps a sender that outruns its listener from building a backlog.
const FLOW_STRETCH = 50_000;

function methodOf<Name extends keyof Client>(client: Client, name: Name): NonNullable<Client[Name]> {
  return client[name] ?? fail(`This contender has no ${name}.`);
}

function sending(run: Run, client: Client): Phase {
  const order = orderMaker(run.body);
  if (run.group === 1) return keepInFlight(run, (index) => client.send(order(index)));
  const sendAll = methodOf(client, 'sendAll');
  return keepInFlight(run, (first) => sendAll(Array.from({ length: run.group }, (_, i) => order(first + i))));
}

export function send(run: Run): Promise<Sample> {
  return session(run, { destination: OUTBOX }, (client) => warmAndTime(run, sending(run, client)));
}

export function burst(run: Run): Promise<Sample> {
  const order = orderMaker(run.body);
  return session(run, { destination: OUTBOX }, (client) =>
    warmAndTime(run, async (from, to) => {
      for (let first = from; first < to; first += run.inFlight) {
        const length = Math.min(run.inFlight, to - first);
        await Promise.all(Array.from({ length }, (_, i) => client.send(order(first + i))));
      }
    }),
  );
}

export function request(run: Run): Promise<Sample> {
  const order = orderMaker(run.body);
  const tally = new Tally(run.warmUp + run.count);
  const handle: Handle = async (asked) => {
    tally.add(indexOf(asked));
    return asked;
  };
  return session(run, { destination: INBOX, handle }, (client) => {
    const ask = async (index: number): Promise<void> => {
      if (indexOf(await client.request(order(index))) !== index)
        fail(`Request ${index} got another's reply.`);
    };
    return warmAndTime(run, keepInFlight(run, ask));
  });
}

/** Sends to the contender's own listener. `settled` is called after the warm-up and at the end. */
export function flow(run: Run, settled?: () => Promise<void>): Promise<Sample> {
  const tally = new Tally(run.warmUp + run.count);
  const handle: Handle = async (order) => tally.add(indexOf(order));
  return session(run, { destination: INBOX, handle }, (client) => {
    const sendRange = sending(run, client);
    return warmAndTime(run, async (from, to, meter) => {
      for (let first = from; first < to; first += FLOW_STRETCH) {
        const end = Math.min(to, first + FLOW_STRETCH);
        await sendRange(first, end, meter);
        await tally.at(end, () => undefined);
      }
      await settled?.();
    });
  });
}

/** Its figure is the growth of the live heap, in bytes. */
export async function heap(run: Run): Promise<Sample> {
  const live: number[] = [];
  const sample = await flow(run, async () => {
    await nextTurn();
    (gc as NodeJS.GCFunction)();
    live.push(process.memoryUsage().heapUsed);
  });
  const [before, after] = live as [number, number];
  return { ...sample, figure: after - before };
}

export function poll(run: Run): Promise<Sample> {
  const tally = new Tally(run.warmUp + run.count);
  const handle: Handle = async (order) => tally.add(indexOf(order));
  return session(run, { destination: OUTBOX }, (client) => {
    const pollOne = methodOf(client, 'poll');
    return warmAndTime(
      run,
      keepInFlight({ inFlight: POLLERS, group: 1 }, () => pollOne(handle)),
    );
  });
}

export function replay(run: Run): Promise<Sample> {
  return session(run, { destination: OUTBOX }, (client) =>
    warmAndTime(run, (from, to) => methodOf(client, 'replay')(to - from)),
  );
}
