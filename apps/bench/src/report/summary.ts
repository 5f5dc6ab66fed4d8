import { percent } from './markdown.js';

/** About as far as a ratio of medians moves between two runs. */
const MARGIN = 0.1;

/** Rows of one table. An advantage above 1 favours nestjs-warren. */
export type Standings = [title: string, advantage: number][];

function verdictOf(advantage: number): string {
  if (Number.isNaN(advantage)) return 'Not measured';
  if (advantage > 1 + MARGIN) return 'Ahead';
  return 1 / advantage > 1 + MARGIN ? 'Behind' : 'Level';
}

/** Lists the rows of each table under their verdict. */
export function summary(tables: Record<string, Standings>): string {
  const sections = ['Ahead', 'Level', 'Behind', 'Not measured'].flatMap((verdict) => {
    const lines = Object.entries(tables).flatMap(([heading, rows]) => {
      const titles = rows.filter(([, it]) => verdictOf(it) === verdict).map(([title]) => title);
      return titles.length > 0 ? `- ${heading}: ${titles.join('; ')}.` : [];
    });
    return lines.length > 0 ? `**${verdict}**\n\n${lines.join('\n')}` : [];
  });
  const rule = `A row counts as level unless one side leads by more than ${percent(MARGIN)}, because a ratio moves by about that much between runs.`;
  return [rule, ...sections].join('\n\n');
}
