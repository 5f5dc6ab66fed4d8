import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Harness } from './harness.js';
import type { Inbox } from './inbox.js';

/** Starts programs/consumer.ts, whose lines go to `output`. */
export function startConsumer(harness: Harness, output: Inbox, options: object = {}) {
  const argument = JSON.stringify({ url: harness.url, ...options });
  const child = spawn(
    process.execPath,
    ['--import', 'tsx', 'packages/rabbitmq/test/programs/consumer.ts', argument],
    {
      stdio: ['ignore', 'pipe', 'inherit'],
    },
  );
  createInterface(child.stdout).on('line', (line) => output.push(JSON.parse(line)));
  const ended = once(child, 'close');
  harness.defer(() => (child.kill('SIGKILL'), ended));
  return { child, ended };
}
