import type { FoundPolicy } from './broker-state.js';

/** Syntax that the broker's PCRE has, and that JavaScript would quietly read as something else. */
const ONLY_PCRE = /\[:\^?\w+:\]|(?<!\\)\\[AZzQEhHKRGpP]/;

/** The policies of one kind, which are either users' or operators'. */
export class PolicySet {
  /** Those whose pattern only the broker can evaluate. */
  readonly unreadable: FoundPolicy[];
  private readonly patterns: Map<FoundPolicy, RegExp | undefined>;

  constructor(private readonly policies: readonly FoundPolicy[]) {
    this.patterns = new Map(policies.map((it) => [it, compile(it.pattern)]));
    this.unreadable = policies.filter((it) => !this.patterns.get(it));
  }

  /**
   * The policy that applies to a queue: the one that the broker `named`, or else the matching one with the highest
   * priority. Several if they tie, because the broker may then pick any.
   */
  applyingTo(queue: string, type: string, named?: string | null): FoundPolicy[] {
    const chosen = this.policies.find(({ name }) => name === named);
    if (chosen) return [chosen];
    const targets = ['all', 'queues', type === 'stream' ? 'streams' : `${type}_queues`];
    const matching = this.policies.filter(
      (it) => targets.includes(it['apply-to']) && this.patterns.get(it)?.test(queue),
    );
    const highest = Math.max(...matching.map(({ priority }) => priority));
    return matching.filter(({ priority }) => priority === highest);
  }
}

function compile(pattern: string): RegExp | undefined {
  const source = pattern
    .replace(/^\(\?i\)/, '')
    .replace(/^\\A/, '^')
    .replace(/(?<!\\)\\[Zz]$/, '$');
  try {
    return ONLY_PCRE.test(source) ? undefined : new RegExp(source, pattern.startsWith('(?i)') ? 'i' : '');
  } catch {
    return undefined;
  }
}
