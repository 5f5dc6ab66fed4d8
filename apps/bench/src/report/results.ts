import type { ContenderName, Sample } from '../work/work.js';

/** What a run was made on. The other keys name software, and hold its version. */
export type Conditions = Partial<Record<'machine' | 'scale' | (string & {}), string>>;

/** One attempt at a trial. It has no sample if it failed. */
export interface Attempt {
  name: string;
  contender: ContenderName;
  sample?: Sample;
}

export type Entry = Attempt | { conditions: Conditions };

/** The medians of one contender's rounds at one work. What was not measured is NaN, and so is any ratio made with it. */
export interface Summary extends Required<Sample> {
  contender: ContenderName;
  /** The fastest round less the slowest, as a share of the median. */
  spread: number;
}

function median(values: (number | undefined)[]): number {
  const sorted = values.filter((value) => value !== undefined).sort((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? NaN) + (sorted[Math.ceil(middle)] ?? NaN)) / 2;
}

export class Results {
  /** `save` gets each entry as it is added. */
  constructor(
    private readonly entries: Entry[] = [],
    private readonly save?: (entry: Entry) => void,
  ) {}

  add(entry: Entry): void {
    this.entries.push(entry);
    this.save?.(entry);
  }

  conditions(): Conditions {
    const parts = this.entries.flatMap((it) => ('conditions' in it ? Object.entries(it.conditions) : []));
    return Object.fromEntries(parts);
  }

  failures(): Attempt[] {
    return this.attempts().filter(({ sample }) => !sample);
  }

  samples(work: string, contender: ContenderName): Sample[] {
    return this.attempts().flatMap(
      (it) => (it.name === work && it.contender === contender && it.sample) || [],
    );
  }

  of(work: string, contender: ContenderName): Summary {
    const samples = this.samples(work, contender);
    const medianOf = (field: keyof Sample): number => median(samples.map((sample) => sample[field]));
    const rates = samples.map((sample) => sample.perSecond);
    return {
      contender,
      perSecond: medianOf('perSecond'),
      cpuMicroseconds: medianOf('cpuMicroseconds'),
      peakBytes: medianOf('peakBytes'),
      p50: medianOf('p50'),
      p99: medianOf('p99'),
      figure: medianOf('figure'),
      spread: (Math.max(...rates) - Math.min(...rates)) / medianOf('perSecond'),
    };
  }

  private attempts(): Attempt[] {
    return this.entries.filter((it) => 'name' in it);
  }
}
