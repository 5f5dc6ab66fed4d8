import { openSync, readSync, writeSync } from 'node:fs';
import type { Entry, Fact } from './entry.js';

/**
 * One file that all processes append to, which gives their entries one order without a shared clock.
 * An entry is a single synchronous write, so it is there whole even if a SIGKILL comes next.
 */
export class Ledger {
  private readonly file: number;
  private readonly entries: Entry[] = [];
  private readonly chunk = Buffer.alloc(2 ** 20);
  private offset = 0;

  constructor(
    readonly path: string,
    private readonly author: string,
  ) {
    this.file = openSync(path, 'a+');
  }

  write(fact: Fact): void {
    writeSync(this.file, `${JSON.stringify({ ...fact, by: this.author, at: Date.now() })}\n`);
  }

  /** Every author's entries so far. */
  read(): readonly Entry[] {
    for (;;) {
      const length = readSync(this.file, this.chunk, 0, this.chunk.length, this.offset);
      const end = this.chunk.subarray(0, length).lastIndexOf('\n');
      if (end < 0) return this.entries;
      for (const line of this.chunk.toString('utf8', 0, end).split('\n')) {
        this.entries.push(JSON.parse(line) as Entry);
      }
      this.offset += end + 1;
    }
  }
}
