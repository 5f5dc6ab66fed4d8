// The works that the other Nest libraries take part in. Each count gives about a second of timed work.
import { CONTENDERS, type Work } from './work.js';

const TUNED = ['warren-tuned', 'golevelup-tuned', 'nest-tuned'] as const;
const main = { contenders: CONTENDERS, rounds: 5 };

export const CONSUME: Work = {
  ...main,
  name: 'consume',
  title: 'Consume',
  load: 'consume',
  count: 75_000,
  counts: { golevelup: 10_000 },
};

export const SEND: Work = {
  ...main,
  name: 'send',
  title: 'Send',
  load: 'send',
  count: 60_000,
  inFlight: 1000,
};

export const RELAY: Work = {
  ...main,
  name: 'relay',
  title: 'Relay',
  load: 'relay',
  count: 30_000,
  counts: { golevelup: 5000 },
};

export const REQUEST: Work = {
  ...main,
  name: 'request',
  title: 'Request and reply',
  load: 'request',
  count: 22_000,
  counts: { golevelup: 5000 },
  inFlight: 100,
};

export const MAIN_WORKS = [CONSUME, SEND, RELAY, REQUEST];

function variant(work: Work, suffix: string, note: string, changes: Partial<Work>): Work {
  return {
    ...work,
    name: `${work.name}/${suffix}`,
    title: `${work.title} (${note})`,
    // Nagle's algorithm helps a sender, so golevelup may send fastest with its defaults.
    contenders: work === SEND ? [...TUNED, 'golevelup'] : TUNED,
    rounds: undefined,
    ...changes,
  };
}

export const PEER_WORKS: Work[] = [
  ...MAIN_WORKS,
  ...MAIN_WORKS.map((work) =>
    variant(work, 'classic', 'classic queue', { queueType: 'classic', count: work.count * 0.8 }),
  ),
  ...[CONSUME, SEND].flatMap((work) => [
    variant(work, '10kb', '10 KB', { body: '10 KB', count: 20_000 }),
    variant(work, '1mb', '1 MB', { body: '1 MB', count: 300, inFlight: 10, window: 10 }),
  ]),
  variant(RELAY, 'cluster', 'three nodes', { nodes: 3, count: 12_000 }),
  variant(REQUEST, 'serial', 'one at a time', {
    contenders: ['warren', 'golevelup', ...TUNED],
    count: 1000,
    counts: { golevelup: 20 },
    inFlight: 1,
  }),
  variant(CONSUME, 'ordered', 'in order by key', {
    load: 'ordered',
    handlerTime: 5,
    count: 12_000,
    counts: { 'golevelup-tuned': 120, 'nest-tuned': 120 },
  }),
];
