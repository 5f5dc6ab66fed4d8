import { format, resolveConfig } from 'prettier';

export function figure(value: number, digits = 0): string {
  if (Number.isNaN(value)) return 'not measured';
  return value.toLocaleString('en', { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

export const ratio = (value: number): string => figure(value, value < 10 ? 2 : 0);
export const percent = (share: number): string => (Number.isNaN(share) ? '' : `${figure(share * 100)}%`);
export const mebibytes = (bytes: number): string => figure(bytes / 2 ** 20);

/** The first `textColumns` are aligned left, and the figures right. */
export function table(head: string[], textColumns: number, rows: string[][]): string {
  const rule = head.map((_, column) => (column < textColumns ? '---' : '--:'));
  return [head, rule, ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

/** Aligns the tables, for the terminal and for the lint alike. */
export async function tidy(markdown: string): Promise<string> {
  return format(markdown, { ...(await resolveConfig('README.md')), parser: 'markdown' });
}
