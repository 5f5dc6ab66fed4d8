import { Logger } from '@nestjs/common';
import { printable, truncate } from './text.js';

export type LogLevel = 'debug' | 'log' | 'warn' | 'error';

const LINES_PER_SECOND = 10;
const LINE_BYTES = 600;

/** Nest's logger, made safe for text from messages and for failures that come by the thousand. */
export class Log {
  private readonly logger = new Logger('RabbitModule');
  private windowStart = -Infinity;
  private lines = 0;
  private skipped = 0;

  /** `trace` is asked only if the line is written. */
  write(level: LogLevel, line: string, trace?: () => string | undefined): void {
    const now = performance.now();
    if (now - this.windowStart >= 1000) {
      this.windowStart = now;
      this.lines = 0;
    }
    if (++this.lines > LINES_PER_SECOND) return this.skip(level, line, this.windowStart + 1000 - now);
    const [text, stack] = [printable(truncate(line, LINE_BYTES)), trace?.()];
    if (stack) this.logger[level](text, stack);
    else this.logger[level](text);
  }

  private skip(level: LogLevel, line: string, windowLeft: number): void {
    if (this.skipped++ > 0) return;
    const count = (): void => {
      this.logger[level](
        `${this.skipped} more lines were left out, the first of them: ${printable(truncate(line, LINE_BYTES))}`,
      );
      this.skipped = 0;
    };
    setTimeout(count, windowLeft).unref();
  }
}
