// The generated parts of the manual's performance page and of the README.
import { readFileSync, writeFileSync } from 'node:fs';
import { DATABASE_WORKS, LATENCY } from '../work/database-works.js';
import { FEATURE_WORKS } from '../work/feature-works.js';
import { MAIN_WORKS, PEER_WORKS } from '../work/peer-works.js';
import { SUITES } from '../work/suites.js';
import {
  againstBestPeer,
  againstPlain,
  cpuComparison,
  meanCpuRatio,
  withDefaults,
  workNamed,
  type Comparison,
} from './comparisons.js';
import { describeConditions } from './conditions.js';
import { figure, mebibytes, percent, ratio, table, tidy } from './markdown.js';
import type { Results, Summary } from './results.js';
import { summary, type Standings } from './summary.js';

const HEADLINES = {
  path: "From a database write to a handler's write",
  outbox: "The outbox's relay",
  consume: 'Consume a backlog',
  send: 'Send',
  relay: 'Relay: consume, send, ack',
  request: 'Request and reply',
};

const nameOf = ({ contender }: Summary): string => `\`${contender}\``;
const standings = (rows: Comparison[]): Standings => rows.map((it) => [it.work.title, it.ratio]);

function ratesTable(rows: Comparison[]): string {
  return table(
    ['Work', 'Peer', 'Ours, a second', "The peer's", 'Ratio', 'Spread'],
    2,
    rows.map(({ work, ours, theirs, ratio: value }) => [
      work.title,
      nameOf(theirs),
      figure(ours.perSecond),
      figure(theirs.perSecond),
      ratio(value),
      percent(Math.max(ours.spread, theirs.spread)),
    ]),
  );
}

function costTable(rows: Comparison[]): string {
  return table(
    ['Work', 'Peer', 'Our CPU, µs', "The peer's", 'Ratio', 'Our memory, MiB', "The peer's"],
    2,
    rows.map(({ work, ours, theirs, ratio: value }) => [
      work.title,
      nameOf(theirs),
      ...[ours, theirs].map((it) => figure(it.cpuMicroseconds, 1)),
      ratio(value),
      ...[ours, theirs].map((it) => mebibytes(it.peakBytes)),
    ]),
  );
}

function featuresTable(rows: Comparison[]): string {
  return table(
    ['Work', 'Compared with', 'A second', 'Ratio', 'Spread'],
    2,
    rows.map(({ work: { title, against }, ours, ratio: value }) => [
      title,
      against ? workNamed(against).title : '',
      figure(ours.perSecond),
      against ? ratio(value) : '',
      percent(ours.spread),
    ]),
  );
}

function describeRounds(results: Results): string {
  const counts = SUITES.published.flatMap(({ name, contenders }) =>
    contenders.map((contender) => results.samples(name, contender).length),
  );
  const range = [...new Set([Math.min(...counts), Math.max(...counts)])];
  return `Each figure is the median of ${range.join(' to ')} rounds.`;
}

function performanceParts(results: Results): Record<string, string> {
  const tuned = PEER_WORKS.map((work) => againstBestPeer(results, work));
  const defaults = PEER_WORKS.filter(({ contenders }) => contenders.includes('warren')).map((work) =>
    withDefaults(results, work),
  );
  const cpu = MAIN_WORKS.map((work) => cpuComparison(results, work));
  const database = DATABASE_WORKS.map((work) => againstBestPeer(results, work));
  const latencies = LATENCY.contenders.map((contender) => results.of(LATENCY.name, contender));
  const [ourLatency, ...peerLatencies] = latencies as [Summary, ...Summary[]];
  const bare = MAIN_WORKS.map(({ name, title }) => [title, figure(results.of(name, 'amqplib').perSecond)]);

  return {
    summary: summary({
      Tuned: standings(tuned),
      'With default settings': standings(defaults),
      'Client CPU': cpu.map((it) => [it.work.title, 1 / it.ratio]),
      'With PostgreSQL': standings(database),
      "The outbox's latency": peerLatencies.map((it) => [`against ${nameOf(it)}`, it.p50 / ourLatency.p50]),
    }),
    tuned: ratesTable(tuned),
    bare: table(['Work', 'Bare amqplib, a second'], 1, bare),
    defaults: ratesTable(defaults),
    cpu: costTable(cpu),
    database: ratesTable(database),
    latency: table(
      ['Contender', 'Median, ms', '99th percentile, ms'],
      1,
      latencies.map((it) => [nameOf(it), figure(it.p50, 1), figure(it.p99, 1)]),
    ),
    features: featuresTable(FEATURE_WORKS.map((work) => againstPlain(results, work))),
    conditions: `${describeRounds(results)} ${describeConditions(results)}`,
  };
}

function headlineTable(results: Results): string {
  const rates = Object.entries(HEADLINES).map(([name, title]) => [
    title,
    ratio(againstBestPeer(results, workNamed(name)).ratio),
  ]);
  const cpu = ['Client CPU for a message (lower is better)', ratio(meanCpuRatio(results))];
  return table(['Work', '÷ the best tuned peer'], 1, [...rates, cpu]);
}

/** The text of each generated part, by its file and its marker. */
export function pages(results: Results): Record<string, Record<string, string>> {
  return { 'docs/performance.md': performanceParts(results), 'README.md': { speed: headlineTable(results) } };
}

export function replacePart(page: string, marker: string, text: string): string {
  const [open, close] = [`<!-- ${marker} -->`, `<!-- /${marker} -->`];
  const [start, end] = [page.indexOf(open), page.indexOf(close)];
  if (start < 0 || end < start) throw new Error(`The page needs ${open} and, after it, ${close}.`);
  return [page.slice(0, start) + open, text, page.slice(end)].join('\n\n');
}

export async function writePages(results: Results): Promise<void> {
  for (const [path, parts] of Object.entries(pages(results))) {
    let page = readFileSync(path, 'utf8');
    for (const [marker, text] of Object.entries(parts)) page = replacePart(page, marker, text);
    writeFileSync(path, await tidy(page));
  }
}
