import { againstBestPeer, againstPlain, meanCpuRatio, withDefaults, workNamed } from './comparisons.js';
import type { Results, Summary } from './results.js';

export interface Target {
  title: string;
  value: number;
  bound: 'at least' | 'at most';
  target: number;
  met: boolean;
}

const AGAINST_DEFAULTS = { consume: 4, send: 1, relay: 4, request: 3, 'request/serial': 30 };
const AGAINST_BEST_PEER = {
  consume: 1.3,
  send: 1,
  relay: 1.25,
  request: 1.2,
  'request/serial': 1.05,
  'consume/ordered': 30,
  'packed/send': 8,
  'packed/consume': 5,
  path: 2,
  'path/batch': 2,
  outbox: 8,
  'outbox/keyed': 5,
  idempotent: 1.05,
  'idempotent/batch': 6,
};
const AGAINST_PLAIN = { 'partitioned/x3': 2.3, failing: 0.7 };
/** Each of these may take 20% longer for a message than the easier work that it maps to. */
const HARDER = {
  'backlog/x10': 'backlog/x1',
  'burst/x10': 'burst/x1',
  'calls/x10': 'calls/x1',
  'outbox/x10': 'outbox/x1',
  'outbox/scheduled': 'outbox/x1',
  'outbox/long-transaction': 'outbox/x10',
};

const atLeast = (target: number, title: string, value: number): Target => ({
  title,
  value,
  bound: 'at least',
  target,
  met: value >= target,
});
const atMost = (target: number, title: string, value: number): Target => ({
  title,
  value,
  bound: 'at most',
  target,
  met: value <= target,
});

/** Each target whose runs are all among the results. */
export function targets(results: Results): Target[] {
  const ours = (work: string): Summary => results.of(work, 'warren');
  const speedUp = (work: string, base: string): number => ours(work).perSecond / ours(base).perSecond;
  const each = (list: Record<string, number>, compare: typeof againstPlain, measure: string): Target[] =>
    Object.entries(list).map(([name, target]) => {
      const { work, ratio } = compare(results, workNamed(name));
      return atLeast(target, `${work.title}, ${measure}`, ratio);
    });
  const { p50 } = ours('latency');

  return [
    ...each(AGAINST_DEFAULTS, withDefaults, "defaults ÷ golevelup's"),
    ...each(AGAINST_BEST_PEER, againstBestPeer, '÷ the best peer'),
    ...each(AGAINST_PLAIN, againstPlain, '÷ plain'),
    atMost(0.65, 'Client CPU, geometric mean, ÷ the best peer', meanCpuRatio(results)),
    atMost(25, "The outbox's median latency, ms", p50),
    ...(['outbox-default', 'outbox-polling'] as const).map((peer) =>
      atMost(1, `The outbox's median latency, ÷ ${peer}`, p50 / results.of('latency', peer).p50),
    ),
    ...['move', 'filtered-replay'].map((work) =>
      atLeast(0.5, `${workNamed(work).title}, ÷ the relay`, speedUp(work, 'stamped/relay')),
    ),
    ...Object.entries(HARDER).map(([work, easier]) =>
      atMost(1.2, `${workNamed(work).title}, time for a message ÷ ${easier}`, speedUp(easier, work)),
    ),
    atMost(2, 'Heap growth over a million messages, MiB', ours('heap').figure / 2 ** 20),
    atMost(3, 'Boot with 200 listeners, seconds', ours('boot').figure / 1000),
    // A run too short to see one query says nothing.
    atMost(1.5, 'An idle outbox, queries a second', ours('idle').perSecond || NaN),
  ].filter(({ value }) => !Number.isNaN(value));
}
