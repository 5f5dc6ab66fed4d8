import type { Work } from './work.js';

const outboxes = ['warren', 'outbox-polling', 'outbox-replication'] as const;
const batch = { contenders: ['warren'], group: 100 } as const;

const PATH: Work = {
  name: 'path',
  title: 'Write to write',
  load: 'path',
  contenders: outboxes,
  count: 3000,
  counts: { 'outbox-polling': 900, 'outbox-replication': 900 },
  inFlight: 10,
  rounds: 5,
};

export const DRAIN: Work = {
  name: 'outbox',
  title: 'Outbox relay',
  load: 'drain',
  contenders: outboxes,
  count: 16_000,
  counts: { 'outbox-polling': 2000, 'outbox-replication': 2500 },
};

const IDEMPOTENT: Work = {
  name: 'idempotent',
  title: 'Idempotent handler',
  load: 'idempotent',
  contenders: ['warren', 'hand-written'],
  count: 6000,
};

export const WRITE: Work = {
  name: 'write',
  title: 'Write a row and its event',
  load: 'write',
  contenders: ['warren', 'hand-written'],
  count: 4000,
  inFlight: 10,
};

export const DATABASE_WORKS: Work[] = [
  PATH,
  { ...PATH, ...batch, name: 'path/batch', title: `${PATH.title} (batches)`, against: PATH.name, rounds: 3 },
  DRAIN,
  { ...DRAIN, name: 'outbox/keyed', title: `${DRAIN.title} (1,000 ordering keys)`, keys: 1000 },
  IDEMPOTENT,
  {
    ...IDEMPOTENT,
    ...batch,
    name: 'idempotent/batch',
    title: `${IDEMPOTENT.title} (batches)`,
    against: IDEMPOTENT.name,
    count: 25_000,
  },
  WRITE,
];

export const LATENCY: Work = {
  name: 'latency',
  title: 'From the commit to the handler',
  load: 'latency',
  contenders: [...outboxes, 'outbox-default'],
  count: 200,
  warmUp: 50,
};
