import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { auditArrivals } from '../src/database/arrivals.js';
import { runSchedule, schedule } from '../src/harness/schedule.js';
import { pages, replacePart } from '../src/report/pages.js';
import { Results } from '../src/report/results.js';
import { targets } from '../src/report/targets.js';
import { orderMaker } from '../src/work/orders.js';
import { CONSUME, SEND } from '../src/work/peer-works.js';
import { joinPack, splitPack } from '../src/work/spring-pack.js';
import { ALL_WORKS, SUITES } from '../src/work/suites.js';
import { trialOf, type ContenderName, type Trial } from '../src/work/work.js';

const sampleOf = (perSecond: number, cpuMicroseconds = 1) => ({
  perSecond,
  cpuMicroseconds,
  peakBytes: 1,
  p50: perSecond,
  p99: 1,
});

function resultsOf(...rows: [string, ContenderName, number, number?][]) {
  const results = new Results();
  for (const [name, contender, perSecond, cpu] of rows)
    results.add({ name, contender, sample: sampleOf(perSecond, cpu) });
  return results;
}

it.each([
  ['order', 267],
  ['10 KB', 10_000],
  ['1 MB', 1_000_000],
  ['odd', 8000],
] as const)('makes every "%s" body %i bytes long', (body, bytes) => {
  for (const index of [0, 1_234_567]) {
    expect(Buffer.byteLength(JSON.stringify(orderMaker(body)(index)))).toBe(bytes);
  }
});

it('reads back what it packs', () => {
  const property = fc.property(fc.array(fc.string({ unit: 'grapheme' })), (payloads) => {
    expect(splitPack(joinPack(payloads))).toEqual(payloads);
  });
  fc.assert(property, { seed: 1 });
});

it('sizes every run in whole packs and batches, at any scale', () => {
  const works = fc.constantFrom(...ALL_WORKS);
  const property = fc.property(works, fc.double({ min: 0.001, max: 20, noNaN: true }), (work, scale) => {
    const { count, warmUp, group } = trialOf(work, 'warren-tuned', scale);
    expect(count).toBeGreaterThan(0);
    expect([count % group, warmUp % group]).toEqual([0, 0]);
  });
  fc.assert(property, { seed: 1 });
});

it('gives each work its own name, and compares it with a work of its suite', () => {
  expect(new Set(ALL_WORKS.map(({ name }) => name)).size).toBe(ALL_WORKS.length);
  for (const works of Object.values(SUITES)) {
    const names = works.map(({ name }) => name);
    expect(works.filter(({ against }) => against && !names.includes(against))).toEqual([]);
  }
});

it('takes the median of the rounds, and their spread', () => {
  const results = resultsOf(['send', 'warren', 90], ['send', 'warren', 140], ['send', 'warren', 100]);
  expect(results.of('send', 'warren')).toMatchObject({ perSecond: 100, spread: 0.5, p99: 1 });
});

describe('the targets', () => {
  it('compare with the fastest peer, even if that is one at its defaults', () => {
    const results = resultsOf(
      ['send', 'warren-tuned', 90],
      ['send', 'golevelup', 100],
      ['send', 'golevelup-tuned', 80],
      ['send', 'nest-tuned', 60],
    );
    expect(targets(results)).toMatchObject([{ value: 0.9, target: 1, met: false }]);
  });

  it('say nothing when a peer did not run', () => {
    expect(targets(resultsOf(['consume', 'warren-tuned', 900], ['consume', 'nest-tuned', 100]))).toEqual([]);
  });

  it('take the geometric mean of CPU, against the thriftiest peer of each row', () => {
    const rows = Object.entries({ consume: 10, send: 2.5, relay: 5, request: 5 }).flatMap(
      ([work, cpu]): Parameters<typeof resultsOf> => [
        [work, 'warren-tuned', 1, cpu],
        [work, 'golevelup-tuned', 1, 10],
        [work, 'nest-tuned', 1, 20],
        [work, 'golevelup', 1, 30],
      ],
    );
    const cpu = targets(resultsOf(...rows)).find(({ title }) => title.includes('CPU'));
    expect(cpu).toMatchObject({ value: expect.closeTo(0.5), met: true });
  });

  it('miss when ten times the size is slower for each message', () => {
    const results = resultsOf(['burst/x1', 'warren', 150], ['burst/x10', 'warren', 100]);
    expect(targets(results)).toMatchObject([{ value: 1.5, met: false }]);
  });

  it("compare the outbox with the faster of the peer's two listeners, and only if both ran", () => {
    const rows: Parameters<typeof resultsOf> = [
      ['outbox', 'warren', 14_000],
      ['outbox', 'outbox-polling', 1000],
    ];
    expect(targets(resultsOf(...rows))).toEqual([]);
    expect(targets(resultsOf(...rows, ['outbox', 'outbox-replication', 2000]))).toMatchObject([
      { value: 7, target: 8, met: false },
    ]);
  });
});

describe('a run', () => {
  const trials = [
    trialOf(CONSUME, 'warren', 1, 3),
    trialOf(CONSUME, 'golevelup', 1, 3),
    trialOf(SEND, 'warren', 1, 2),
  ];

  /** Resolves to the contenders in the order in which they were tried. */
  async function run(results: Results, fails = (_trial: Trial, _tries: number) => false, limit = Infinity) {
    const tried: string[] = [];
    const measure = async (trial: Trial) => {
      if (fails(trial, tried.push(`${trial.name[0]}${trial.contender[0]}`))) throw new Error('It hung.');
      return sampleOf(1);
    };
    await runSchedule(schedule(trials), results, {
      measure,
      log() {},
      outOfTime: () => tried.length >= limit,
    });
    return tried.join(' ');
  }

  it('interleaves the rounds, and reverses every other one', async () => {
    expect(await run(new Results())).toBe('cw cg sw sw cg cw cw cg');
  });

  it('finishes the work that it is at when its time is up, and resumes with what is missing', async () => {
    const results = new Results();
    expect(await run(results, undefined, 1)).toBe('cw cg');
    expect(await run(results)).toBe('sw sw cg cw cw cg');
  });

  it('repeats a trial that failed, and keeps the failure', async () => {
    const results = new Results();
    expect(await run(results, (_, tries) => tries === 2)).toBe('cw cg cg sw sw cg cw cw cg');
    expect(results.failures()).toEqual([{ name: 'consume', contender: 'golevelup' }]);
  });

  it('gives up on a trial that keeps failing, and goes on with the others', async () => {
    expect(await run(new Results(), ({ contender }) => contender === 'golevelup')).toBe(
      'cw cg cg cg cg sw sw cw cw',
    );
  });
});

describe('the published pages', () => {
  it('have a place for each generated part, and a figure for each cell', () => {
    const results = new Results();
    for (const { name, contenders } of SUITES.published)
      for (const contender of contenders) results.add({ name, contender, sample: sampleOf(1) });

    for (const [path, parts] of Object.entries(pages(results))) {
      for (const [marker, text] of Object.entries(parts)) {
        expect(readFileSync(path, 'utf8')).toContain(`<!-- /${marker} -->`);
        expect(text).not.toMatch(/not measured|NaN|undefined/i);
      }
    }
  });

  it.each([
    [111, 'Ahead'],
    [109, 'Level'],
    [91, 'Level'],
    [90, 'Behind'],
  ])('call %i a second against 100 "%s", and the reverse for a latency', (ours, verdict) => {
    const results = resultsOf(
      ['write', 'warren', ours],
      ['write', 'hand-written', 100],
      ['latency', 'warren', 100],
      ['latency', 'outbox-polling', ours],
    );
    const { summary } = pages(results)['docs/performance.md']!;
    const section = summary!.split('\n\n**').find((it) => it.startsWith(verdict));

    expect(section).toContain('Write a row and its event');
    expect(section).toContain('outbox-polling');
  });
});

describe("the check of an outbox's arrivals", () => {
  const trial = { warmUp: 1, count: 3, keys: 2 };

  it('lets different keys pass each other', () => {
    expect(() => auditArrivals([1, 3, 0, 2], trial)).not.toThrow();
  });

  it.each([
    [[2, 1, 0, 3], 'passed an earlier one'],
    [[0, 1, 1, 2], 'came twice'],
    [[0, 1, 2], 'never arrived'],
  ])('refuses %j', (indexes, reason) => {
    expect(() => auditArrivals(indexes, trial)).toThrow(reason);
  });
});

it('rewrites one generated part of the page, and refuses a page without it', () => {
  const page = 'A <!-- one -->old<!-- /one --> B <!-- two -->kept<!-- /two -->';
  expect(replacePart(page, 'one', '$&')).toBe(
    'A <!-- one -->\n\n$&\n\n<!-- /one --> B <!-- two -->kept<!-- /two -->',
  );
  expect(() => replacePart(page, 'three', '')).toThrow('<!-- three -->');
});
