import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { condaEnvironment, missingProgram } from '#servers';
import type { Harness } from '../../../packages/rabbitmq/test/support/harness.js';

const SCRIPT = fileURLToPath(new URL('tutorials.py', import.meta.url));

/** A Python that has pika: an installed one, else one from conda-forge. */
export async function findPython(): Promise<string> {
  // A version manager's python3 hides the system's, which is the one that apt and dnf install pika for.
  for (const python of ['python3', '/usr/bin/python3']) {
    if (!(await execa(python, ['-c', 'import pika'], { reject: false })).failed) return python;
  }
  const environment = await condaEnvironment('pika');
  if (environment) return join(environment, 'bin', 'python');
  throw missingProgram('pika', { apt: 'python3-pika', dnf: 'python3-pika', brew: 'micromamba' });
}

/** Runs the roles of tutorials.py on the test's vhost. */
export class Pika {
  constructor(
    private readonly python: string,
    private readonly h: Harness,
  ) {}

  /** Resolves with all that a role reported, once it has ended. */
  async run(...args: string[]): Promise<any[]> {
    const { stdout } = await this.spawn(args);
    return stdout.split('\n').flatMap((line) => (line ? [JSON.parse(line)] : []));
  }

  /** Resolves once a receiver consumes, with a function that waits for its next reports. */
  async start(...args: string[]): Promise<(count?: number) => Promise<any[]>> {
    const lines = this.spawn(args)[Symbol.asyncIterator]();
    const next = async (count = 1) => {
      const reports = [];
      while (reports.length < count) reports.push(JSON.parse((await lines.next()).value));
      return reports;
    };
    await next();
    return next;
  }

  private spawn(args: string[]) {
    const child = execa(this.python, [SCRIPT, ...args], { env: { AMQP_URL: this.h.url, PYTHONUTF8: '1' } });
    const ended = child.catch(() => {});
    this.h.defer(() => (child.kill(), ended));
    return child;
  }
}
