import { constants } from 'node:os';
import { createInterface } from 'node:readline';
import { printable } from 'nestjs-warren';
import type { Progress, ReadOptions } from 'nestjs-warren/dead-letters';
import { ExitCode } from './exit.js';

const ERASE_LINE = '\r\x1b[K';

type Cell = string | number;

/** The parts of the process that the command uses. */
export type Host = Pick<NodeJS.Process, 'stdin' | 'stdout' | 'stderr' | 'once' | 'env'>;

/** All that the command writes passes through here, and none of it can carry a control code. */
export class Terminal {
  /** A signal or a failed write sets it first, and it then stands. */
  exitCode?: number;
  private readonly stopper = new AbortController();
  /** Aborted by Ctrl-C, and when nobody reads the output any more. */
  readonly signal: AbortSignal = this.stopper.signal;

  private showsProgress = false;

  constructor(readonly host: Host) {
    host.stderr.on('error', () => {});
    host.stdout.on('error', (error: NodeJS.ErrnoException) => {
      if (error.code !== 'EPIPE' && !this.signal.aborted) {
        this.note(`warren: the output could not be written: ${error.message}`);
        this.exitCode = ExitCode.failed;
      }
      this.stopper.abort();
    });
  }

  /** From now on a first signal stops the work cleanly. A second ends the process, which loses nothing either. */
  stopCleanlyOnSignals(): void {
    for (const name of ['SIGINT', 'SIGTERM'] as const) {
      this.host.once(name, () => {
        this.exitCode = 128 + constants.signals[name];
        this.stopper.abort();
      });
    }
  }

  /** Resolves once the reader has taken it, so that a slow one does not fill our memory. */
  print(...lines: string[]): Promise<void> {
    return new Promise((resolve) => this.host.stdout.write(asText(lines), () => resolve()));
  }

  /** One line. The escapes that `printable` adds are JSON's own, so the value is unchanged. */
  json(value: unknown): Promise<void> {
    return this.print(JSON.stringify(value));
  }

  /** Numbers are aligned to the right. */
  table(head: string[], rows: Cell[][]): Promise<void> {
    const texts = [head, ...rows].map((row) => row.map((cell) => printable(String(cell))));
    const widths = head.map((_, column) =>
      texts.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0),
    );
    const pad = (text: string, column: number): string =>
      text[typeof rows[0]?.[column] === 'number' ? 'padStart' : 'padEnd'](widths[column] ?? 0);
    return this.print(...texts.map((row) => row.map(pad).join('  ').trimEnd()));
  }

  /** Writes to standard error, so that a pipe does not get it. */
  note(...lines: string[]): void {
    this.clearProgress();
    this.host.stderr.write(asText(lines));
  }

  /** Runs `work` with a line that shows its progress, if standard error is a terminal. */
  async withProgress<T>(
    work: (options: Pick<ReadOptions, 'signal' | 'onProgress'>) => Promise<T>,
  ): Promise<T> {
    const { stderr } = this.host;
    const onProgress = ({ read, total }: Progress): void => {
      this.clearProgress();
      this.showsProgress = true;
      stderr.write(`${read}/${total} read`);
    };
    try {
      return await work({ signal: this.signal, onProgress: stderr.isTTY ? onProgress : undefined });
    } finally {
      this.clearProgress();
    }
  }

  private clearProgress(): void {
    if (this.showsProgress) this.host.stderr.write(ERASE_LINE);
    this.showsProgress = false;
  }

  /** Anything but a yes is a no, the end of the input and Ctrl-C included. */
  async confirm(...question: string[]): Promise<boolean> {
    this.clearProgress();
    this.host.stderr.write(`${asText(question).trimEnd()} [y/N] `);
    const answers = createInterface({ input: this.host.stdin, signal: this.signal });
    try {
      for await (const answer of answers) return /^y(es)?$/i.test(answer.trim());
      return false;
    } finally {
      answers.close();
    }
  }
}

const asText = (lines: string[]): string => lines.map((line) => `${printable(line)}\n`).join('');

export const messages = (count: number): string => `${count} message${count === 1 ? '' : 's'}`;
