import { Logger } from '@nestjs/common';
import { printable, truncate } from './text.js';

const LINES_PER_SECOND = 10;
const LINE_BYTES = 600;

/** Nest's logger, made safe for text from messages and for failures that come by the thousand. */
export class Log {
  private readonly logger = new Logger('RabbitModule');
  private windowStart = -Infinity;
  private lines = 0;
  private skipped = 0;

  write(level: 'log' | 'warn' | 'error', line: string): void {
    const now = performance.now();
    if (now - this.windowStart >= 1000) {
      this.windowStart = now;
      this.lines = 0;
    }
    if (++this.lines > LINES_PER_SECOND) {
      this.skipped++;
      return;
    }
    const note = this.skipped ? ` (${this.skipped} earlier lines were left out)` : '';
    this.skipped = 0;
    this.logger[level](printable(truncate(line, LINE_BYTES)) + note);
  }
}
