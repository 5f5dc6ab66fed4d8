import type { Work } from '../work/work.js';
import { againstPlain } from './comparisons.js';
import { describeConditions } from './conditions.js';
import { figure, mebibytes, percent, ratio, table, tidy } from './markdown.js';
import type { Results } from './results.js';
import { targets } from './targets.js';

const optional = (value: number, digits: number): string =>
  Number.isNaN(value) ? '' : figure(value, digits);

function figuresTable(works: Work[], results: Results): string {
  const rows = works.flatMap((work) =>
    work.contenders
      .map((contender) => results.of(work.name, contender))
      .filter(({ perSecond }) => !Number.isNaN(perSecond))
      .map((it, index) => [
        index === 0 ? work.title : '',
        it.contender,
        figure(it.perSecond),
        work.against ? optional(againstPlain(results, work).ratio, 2) : '',
        percent(it.spread),
        optional(it.p99, 1),
        figure(it.cpuMicroseconds, 1),
        mebibytes(it.peakBytes),
      ]),
  );
  return table(
    ['Work', 'Contender', 'A second', '÷ plain', 'Spread', 'p99, ms', 'CPU, µs', 'Peak, MiB'],
    2,
    rows,
  );
}

/** Every contender's figures, and the targets that they bear on. */
export function terminalReport(works: Work[], results: Results): Promise<string> {
  const rows = targets(results).map(({ title, value, bound, target, met }) => [
    title,
    ratio(value),
    `${bound} ${target}`,
    met ? 'met' : '**missed**',
  ]);
  const targetsTable = rows.length > 0 ? table(['Measure', 'Result', 'Target', ''], 1, rows) : '';
  return tidy([describeConditions(results), figuresTable(works, results), targetsTable].join('\n\n'));
}
