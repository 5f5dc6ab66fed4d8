import { MAIN_WORKS } from '../work/peer-works.js';
import { ALL_WORKS } from '../work/suites.js';
import type { ContenderName, Work } from '../work/work.js';
import type { Results, Summary } from './results.js';

export interface Comparison {
  work: Work;
  ours: Summary;
  theirs: Summary;
  /** Our figure divided by theirs. */
  ratio: number;
}

export function workNamed(name: string): Work {
  const work = ALL_WORKS.find((it) => it.name === name);
  if (!work) throw new Error(`There is no work "${name}".`);
  return work;
}

const oursAt = ({ contenders }: Work): ContenderName =>
  contenders.includes('warren-tuned') ? 'warren-tuned' : 'warren';

/** The peer with the highest score. A peer that was not measured might be the best, so it is chosen first. */
function bestPeer(results: Results, { name, against = name }: Work, score: (it: Summary) => number): Summary {
  return workNamed(against)
    .contenders.filter((it) => !it.startsWith('warren') && it !== 'amqplib')
    .map((peer) => results.of(against, peer))
    .reduce((best, peer) => (Number.isNaN(score(peer)) || score(peer) > score(best) ? peer : best));
}

function rates(work: Work, ours: Summary, theirs: Summary): Comparison {
  return { work, ours, theirs, ratio: ours.perSecond / theirs.perSecond };
}

export function againstBestPeer(results: Results, work: Work): Comparison {
  const fastest = bestPeer(results, work, ({ perSecond }) => perSecond);
  return rates(work, results.of(work.name, oursAt(work)), fastest);
}

export function withDefaults(results: Results, work: Work): Comparison {
  return rates(work, results.of(work.name, 'warren'), results.of(work.name, 'golevelup'));
}

/** A feature against the work that lacks it, or against itself if there is none. */
export function againstPlain(results: Results, work: Work): Comparison {
  const { name, against = name } = work;
  return rates(work, results.of(name, oursAt(work)), results.of(against, oursAt(work)));
}

/** Against the peer that uses the least CPU. */
export function cpuComparison(results: Results, work: Work): Comparison {
  const ours = results.of(work.name, oursAt(work));
  const theirs = bestPeer(results, work, ({ cpuMicroseconds }) => -cpuMicroseconds);
  return { work, ours, theirs, ratio: ours.cpuMicroseconds / theirs.cpuMicroseconds };
}

/** The geometric mean of the main works' CPU ratios. */
export function meanCpuRatio(results: Results): number {
  const product = MAIN_WORKS.reduce((all, work) => all * cpuComparison(results, work).ratio, 1);
  return product ** (1 / MAIN_WORKS.length);
}
