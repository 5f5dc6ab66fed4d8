import type { FeatureName } from '../features/names.js';
import type { Body } from './orders.js';
import { CONSUME, SEND } from './peer-works.js';
import type { LoadName, Work } from './work.js';

/** A feature, which the wide suite times with each body. */
interface Variant extends Pick<Work, 'name' | 'title' | 'load' | 'feature' | 'encoding' | 'against'> {
  /** With the smallest body. */
  count: number;
  grouped?: boolean;
}

const BODIES = {
  order: { slug: 'order', count: Infinity, inFlight: 1000, window: 250, group: 100 },
  '10 KB': { slug: '10kb', count: 4000, inFlight: 500, window: 250, group: 100 },
  '1 MB': { slug: '1mb', count: 60, inFlight: 10, window: 10, group: 5 },
  odd: { slug: 'odd', count: 2500, inFlight: 500, window: 250, group: 100 },
} satisfies Partial<Record<Body, object>>;

type WideBody = keyof typeof BODIES;

/** The first is a feature, or a name for a row that differs only in how it is called. */
type Row = [FeatureName | { name: string }, title: string, rest?: Partial<Variant>];

/** A plain row, and the rows that add one feature to it. */
function family(load: LoadName, title: string, count: number, rows: Row[]): Variant[] {
  const against = `plain-${load}`;
  return [
    { name: against, title, load, count },
    ...rows.map(([what, title, rest]) => ({
      ...(typeof what === 'string' ? { name: `${what}-${load}`, feature: what } : what),
      title,
      load,
      count,
      against,
      ...rest,
    })),
  ];
}

const VARIANTS: Variant[] = [
  ...family('consume', 'Plain listener', 30_000, [
    ['dto', 'DTO conversion and validation'],
    ['schema', 'Standard Schema (Zod)'],
    ['contract', 'Contract (Zod)'],
    ['enhancers', 'Guard, interceptor, pipe and filter'],
    ['request-scope', 'Request scope'],
    ['dispatch', 'Class-level dispatch'],
    ['batch', 'Batch', { grouped: true }],
    ['manual-ack', 'Manual ack'],
    ['timeout', 'Timeout'],
    ['gzip', 'Gunzip', { encoding: 'gzip' }],
    [{ name: 'pack-consume' }, 'Unpack', { count: 150_000, encoding: 'packed', grouped: true }],
    ['memory', 'Idempotent, in memory'],
    ['redis', 'Idempotent, Redis', { count: 15_000 }],
    ['postgres', 'Idempotent, PostgreSQL', { count: 1500 }],
    ['tracing', 'Tracing, no SDK'],
    ['tracing-sdk', 'Tracing with an SDK'],
    ['receive', '`receiveAndConvert`, ten at once', { count: 1500, load: 'poll' }],
  ]),
  ...family('send', 'Plain send', 25_000, [
    ['parse', '`schema.parse`, then `convertAndSend`'],
    ['parse-header', '`schema.parse`, then `convertAndSend` with a version header'],
    ['contract', '`publish` with a contract'],
    ['gzip', 'Gzip', { count: 8000 }],
    [{ name: 'send-all' }, '`convertAndSendAll`', { grouped: true }],
    [{ name: 'pack-send' }, 'Pack', { count: 150_000, encoding: 'packed', grouped: true }],
    ['tracing', 'Tracing, no SDK'],
    ['tracing-sdk', 'Tracing with an SDK'],
  ]),
  ...family('relay', 'Plain relay', 8000, [
    ['send-to', '`@SendTo`'],
    ['replay', 'Replay of dead letters', { count: 4000, load: 'replay' }],
  ]),
  ...family('flow', 'Plain send to a listener', 10_000, [
    ['parse', '`schema.parse`, and a listener with that schema'],
    ['parse-header', '`schema.parse` with a version header, and that listener'],
    ['contract', 'A contract at both ends'],
    ['delay', 'Delay of 150 ms', { count: 4000 }],
    ['test-kit', 'Test kit, no broker'],
  ]),
];

function withBody({ grouped, ...variant }: Variant, body: WideBody): Work {
  const { slug, count, inFlight, window, group } = BODIES[body];
  return {
    ...variant,
    name: `${variant.name}/${slug}`,
    title: `${variant.title} (${body})`,
    against: variant.against && `${variant.against}/${slug}`,
    contenders: ['warren-tuned'],
    body,
    count: Math.min(count, variant.count),
    inFlight,
    window,
    group: grouped ? group : 1,
    rounds: 1,
  };
}

export const WIDE_WORKS: Work[] = (Object.keys(BODIES) as WideBody[]).flatMap((body) =>
  VARIANTS.map((variant) => withBody(variant, body)),
);

const PUBLISHED = [
  ...['plain', 'dto', 'contract', 'enhancers', 'request-scope', 'redis', 'tracing-sdk'].map(
    (feature) => `${feature}-consume`,
  ),
  ...['plain', 'contract', 'tracing-sdk'].map((feature) => `${feature}-send`),
];

const packed = { contenders: ['warren-tuned'], count: 400_000, group: 100, encoding: 'packed' } as const;
const partitioned = { load: 'partitioned', contenders: ['warren'], partitions: 16 } as const;

export const FEATURE_WORKS: Work[] = [
  ...VARIANTS.filter(({ name }) => PUBLISHED.includes(name)).map((variant) => ({
    ...withBody(variant, 'order'),
    ...variant,
    rounds: undefined,
  })),
  {
    ...packed,
    name: 'packed/send',
    title: 'Send in packs of 100',
    load: 'send',
    inFlight: 10_000,
    against: SEND.name,
  },
  {
    ...packed,
    name: 'packed/consume',
    title: 'Consume packs of 100',
    load: 'consume',
    against: CONSUME.name,
  },
  // Long enough for retries to come back while the clock runs.
  {
    name: 'failing',
    title: 'Consume while 5% fail once',
    load: 'failing',
    contenders: ['warren'],
    against: CONSUME.name,
    count: 75_000,
  },
  {
    ...partitioned,
    name: 'partitioned/x1',
    title: 'Partitions, 20 ms handler, one instance',
    handlerTime: 20,
    count: 1200,
  },
  {
    ...partitioned,
    name: 'partitioned/x3',
    title: 'Partitions, 20 ms handler, three instances',
    against: 'partitioned/x1',
    handlerTime: 20,
    instances: 3,
    count: 8000,
    warmUp: 500,
  },
  {
    ...partitioned,
    name: 'partitioned/empty',
    title: 'Partitions, empty handler, three instances',
    instances: 3,
    count: 12_000,
  },
];
