#!/usr/bin/env node
import { CommanderError } from 'commander';
import { ExitCode, UsageError } from './exit.js';
import { createProgram } from './program.js';
import { Terminal } from './terminal.js';

const terminal = new Terminal();
try {
  await createProgram(terminal).parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : ExitCode.usage;
  else {
    const { message, code } = error as NodeJS.ErrnoException;
    terminal.note(`warren: ${message}`);
    process.exitCode =
      error instanceof UsageError || code === 'INVALID_OPTIONS' ? ExitCode.usage : ExitCode.failed;
  }
}
process.exitCode = terminal.exitCode ?? process.exitCode;
