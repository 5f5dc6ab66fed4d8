import type { FeatureName } from '../features/names.js';
import type { Body } from './orders.js';

export const CONTENDERS = [
  'warren',
  'warren-tuned',
  'golevelup',
  'golevelup-tuned',
  'nest-tuned',
  'amqplib',
] as const;
/** The peers of the works that use PostgreSQL. */
export const DATABASE_PEERS = [
  'hand-written',
  'outbox-default',
  'outbox-polling',
  'outbox-replication',
] as const;
export type BrokerContenderName = (typeof CONTENDERS)[number];
export type ContenderName = BrokerContenderName | (typeof DATABASE_PEERS)[number];

/** The queue that is listened to, its parking queue, and the queue that nobody reads. */
export const INBOX = 'inbox';
export const PARKED = `${INBOX}.dlq`;
export const OUTBOX = 'outbox';

const DATABASE_LOADS = ['idempotent', 'write', 'drain', 'idle', 'latency', 'path'] as const;
export type DatabaseLoadName = (typeof DATABASE_LOADS)[number];

export const isDatabaseLoad = (load: LoadName): load is DatabaseLoadName =>
  (DATABASE_LOADS as readonly LoadName[]).includes(load);

/** What a worker does while it is timed. */
export type LoadName =
  | DatabaseLoadName
  | 'consume'
  | 'relay'
  | 'ordered'
  | 'partitioned'
  | 'failing'
  | 'send'
  | 'burst'
  | 'request'
  | 'flow'
  | 'heap'
  | 'poll'
  | 'replay'
  | 'filtered-replay'
  | 'move'
  | 'boot';

/** One row of a table. */
export interface Work {
  name: string;
  title: string;
  load: LoadName;
  contenders: readonly ContenderName[];
  /** The work that it is compared with, if not with its own contenders. */
  against?: string;
  /** Messages that are timed; payloads, if they are packed. */
  count: number;
  /** For contenders that would take much longer than a second or two over `count`. */
  counts?: Partial<Record<ContenderName, number>>;
  /** Messages that go first and are not timed: by default 30% of the count. */
  warmUp?: number;
  /** Payloads sent and not yet answered, or the size of a burst: 1 by default. */
  inFlight?: number;
  /** Concurrency and prefetch of the tuned contenders: 250 by default. */
  window?: number;
  /** Payloads to a call or a batch: 1 by default. */
  group?: number;
  encoding?: 'packed' | 'gzip';
  /** How long the handler waits, in milliseconds: not at all by default. */
  handlerTime?: number;
  /** Makes amqplib send as we do: mandatory, with an id, a timestamp and a content type, and a request's deadline. */
  stamped?: boolean;
  body?: Body;
  feature?: FeatureName;
  queueType?: 'quorum' | 'classic';
  nodes?: number;
  partitions?: number;
  /** Apps that share a partitioned listener: 1 by default. */
  instances?: number;
  /** How many ordering keys the outbox's rows have: none by default. */
  keys?: number;
  /** Rows of the outbox that are not due yet: none by default. */
  scheduled?: number;
  /** Keeps another transaction open for the whole run. */
  longTransaction?: boolean;
  /** What the business transaction uses in place of pg. */
  orm?: 'typeorm';
  /** 3 by default. */
  rounds?: number;
  /** Milliseconds after which a worker counts as hung: 20 s by default. */
  timeout?: number;
}

/** One contender at one work, with every size settled. */
export interface Trial extends Required<Pick<Work, Defaulted>>, Omit<Work, Defaulted> {
  contender: ContenderName;
}

type Defaulted =
  | 'warmUp'
  | 'inFlight'
  | 'window'
  | 'group'
  | 'body'
  | 'queueType'
  | 'nodes'
  | 'scheduled'
  | 'rounds'
  | 'timeout';

/** What a worker process is started with. */
export interface Run extends Trial {
  url: string;
  /** For a feature or a load that needs a database. */
  databaseUrl?: string;
  profile?: string;
}

/** What a worker measured. */
export interface Sample {
  perSecond: number;
  cpuMicroseconds: number;
  peakBytes: number;
  /** In milliseconds, from a call to its confirm or reply. */
  p50?: number;
  p99?: number;
  /** The result of a work that is not about a rate. */
  figure?: number;
}

export function trialOf(
  work: Work,
  contender: ContenderName,
  scale: number,
  rounds = work.rounds ?? 3,
): Trial {
  const { group = 1, counts, count } = work;
  const scaled = (size: number): number => Math.ceil((size * scale) / group) * group;
  const timed = counts?.[contender] ?? count;
  return {
    inFlight: 1,
    window: 250,
    body: 'order',
    queueType: 'quorum',
    nodes: 1,
    ...work,
    contender,
    group,
    rounds,
    timeout: (work.timeout ?? 20_000) * Math.max(1, scale),
    count: scaled(timed),
    warmUp: scaled(work.warmUp ?? timed * 0.3),
    scheduled: scaled(work.scheduled ?? 0),
  };
}
