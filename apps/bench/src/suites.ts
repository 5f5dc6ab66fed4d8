import type { Results } from './report/results.js';
import { featuresTable, figuresTable, targetsTable } from './report/tables.js';
import { MAIN_SUITE } from './work/main-suite.js';
import { OTHER_BROKERS, WIDE_SUITE } from './work/wide-suite.js';
import type { Work } from './work/work.js';

interface Suite {
  works: Work[];
  rounds: number;
  /** Names its generated part of the page. */
  marker: string;
  charted?: Work[];
  /** `detailed` adds what is of use in tuning and too much for the page. */
  tables(results: Results, detailed: boolean): string[];
}

export const SUITES: Record<'main' | 'wide', Suite> = {
  main: {
    works: MAIN_SUITE,
    rounds: 5,
    marker: 'results',
    charted: MAIN_SUITE.filter(({ contenders }) => contenders.includes('nest-tuned')),
    tables: (results) => [figuresTable('Figures', MAIN_SUITE, results), targetsTable(results)],
  },
  wide: {
    works: WIDE_SUITE,
    rounds: 1,
    marker: 'wide',
    tables: (results, detailed) =>
      detailed
        ? [figuresTable('Figures', WIDE_SUITE, results), featuresTable(results)]
        : [featuresTable(results), figuresTable('Classic queues, and a cluster', OTHER_BROKERS, results)],
  },
};
