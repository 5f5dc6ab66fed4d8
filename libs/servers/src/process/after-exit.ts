import { spawn } from 'node:child_process';
import type { Socket } from 'node:net';

// The read ends when our end of the pipe closes, which the kernel sees to however we die.
// The pause lets the servers, which die at the same moment, stop writing.
const RUN_WHEN_INPUT_ENDS = 'read -r _; sleep 0.5; exec "$@"';

/** Has `command` run once this process has ended, even by SIGKILL. Returns a function that cancels that. */
export function afterExit(command: string[], env?: NodeJS.ProcessEnv): () => void {
  const watcher = spawn('/bin/sh', ['-c', RUN_WHEN_INPUT_ENDS, 'sh', ...command], {
    env,
    // Its own process group, out of reach of the terminal's Ctrl-C.
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  watcher.unref();
  (watcher.stdin as Socket).unref();
  return () => void watcher.kill('SIGKILL');
}
