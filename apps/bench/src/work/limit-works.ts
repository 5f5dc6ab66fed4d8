// Works that check how the package scales, or that explain a result. They are not published.
import { DRAIN, WRITE } from './database-works.js';
import { RELAY, REQUEST, SEND } from './peer-works.js';
import type { Work } from './work.js';

const ours = { contenders: ['warren'], rounds: 1, timeout: 180_000 } as const;
const operator = { ...ours, count: 200_000, warmUp: 0 };
const drain = { ...DRAIN, ...ours };

const tenfold = (times: number): Work[] => [
  {
    ...ours,
    name: `backlog/x${times}`,
    title: `Consume a backlog of ${15 * times},000`,
    load: 'consume',
    count: 15_000 * times - 6000,
    warmUp: 6000,
  },
  {
    ...ours,
    name: `burst/x${times}`,
    title: `Send in bursts of ${5 * times},000`,
    load: 'burst',
    count: 50_000,
    warmUp: 5000,
    inFlight: 5000 * times,
  },
  {
    ...REQUEST,
    ...ours,
    name: `calls/x${times}`,
    title: `Request and reply, ${100 * times} in flight`,
    inFlight: 100 * times,
  },
  {
    ...drain,
    name: `outbox/x${times}`,
    title: `Outbox relay, a backlog of ${16 * times},000`,
    count: 16_000 * times,
  },
];

export const LIMIT_WORKS: Work[] = [
  ...[1, 10].flatMap(tenfold),
  ...[SEND, RELAY, REQUEST].map((work): Work => ({
    ...work,
    ...ours,
    name: `stamped/${work.name}`,
    title: `${work.title}, with the properties that we send`,
    contenders: ['amqplib', 'warren'],
    stamped: true,
  })),
  { ...operator, name: 'move', title: 'Move 200,000', load: 'move' },
  { ...operator, name: 'filtered-replay', title: 'Filter 200,000, and replay half', load: 'filtered-replay' },
  {
    ...ours,
    name: 'heap',
    title: 'Send and consume a million, classic queue',
    load: 'heap',
    count: 1_000_000,
    warmUp: 30_000,
    inFlight: 1000,
    // The client's heap is the same on either type, and this one takes half the time.
    queueType: 'classic',
  },
  { ...ours, name: 'boot', title: 'Boot with 200 listeners', load: 'boot', count: 200, warmUp: 0 },
  {
    ...drain,
    name: 'outbox/long-transaction',
    title: 'Outbox relay, beside a long-running transaction',
    count: 80_000,
    longTransaction: true,
  },
  {
    ...drain,
    name: 'outbox/scheduled',
    title: 'Outbox relay, beside a million scheduled rows',
    scheduled: 1_000_000,
  },
  {
    ...drain,
    name: 'outbox/1mb',
    title: 'Outbox relay, 200 bodies of 1 MB',
    body: '1 MB',
    count: 180,
    warmUp: 20,
  },
  { ...WRITE, name: 'write/typeorm', title: `${WRITE.title} (TypeORM)`, orm: 'typeorm', rounds: 1 },
  // Its counts are milliseconds, and its rate is that of the queries.
  { ...ours, name: 'idle', title: 'An idle outbox', load: 'idle', count: 4000, warmUp: 2000 },
];
