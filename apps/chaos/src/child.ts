import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { FaultProxy } from '#servers';
import type { Ledger } from './ledger/ledger.js';
import type { ChildSettings } from './services/settings.js';
import type { Parcel } from './traffic.js';

// Beyond the module's own deadlines for booting and for closing.
const TIMEOUT = 60_000;

/** A process of the run. It is started again if it has noted in the ledger that it kills itself. Any other end that was not asked for goes into the ledger. */
export class Child<Settings extends ChildSettings = ChildSettings> {
  private process?: ChildProcess;
  private ended: Promise<void> = Promise.resolve();
  private expectedEnd?: 0 | 'SIGKILL';

  /** `script` is relative to this file. `links` has one proxy for each node. */
  constructor(
    private readonly script: string,
    private readonly settings: Omit<Settings, 'urls' | 'ledger'>,
    readonly links: FaultProxy[],
    private readonly ledger: Ledger,
  ) {}

  get name(): string {
    return this.settings.name;
  }

  async start(): Promise<void> {
    const { name, links, ledger } = this;
    const settings: ChildSettings = {
      ...this.settings,
      urls: links.map((it) => it.url),
      ledger: ledger.path,
    };
    const log = openSync(join(dirname(ledger.path), `${name}.log`), 'a');
    this.process = fork(new URL(this.script, import.meta.url), [JSON.stringify(settings)], {
      execArgv: ['--expose-gc', '--unhandled-rejections=strict'],
      env: { ...process.env, NO_COLOR: '1' },
      stdio: ['ignore', log, log, 'ipc'],
    });
    closeSync(log);
    this.expectedEnd = undefined;
    this.ended = once(this.process, 'exit').then(([code, signal]) => {
      const end = (code ?? signal) as number | string;
      if (end === this.expectedEnd) return;
      const poisoned = ledger.read().findLast(({ by }) => by === name)?.is === 'killed';
      if (poisoned && this.expectedEnd === undefined) void this.start();
      else ledger.write({ is: 'broke', how: `${name} ended with ${end}` });
    });
    await this.endUnless(once(this.process, 'message'), 'boot');
  }

  /** Has a producer send a parcel beside its own, or an instance of the outbox's run stop its writers. */
  send(message: Parcel | 'stop writing'): void {
    this.process?.send(message);
  }

  /** Has it close its app, as in a deploy. */
  async stop(): Promise<void> {
    this.expectedEnd = 0;
    if (this.process?.connected) this.process.send('stop');
    await this.endUnless(this.ended, 'close');
  }

  /** Lets a process that has frozen itself go on. */
  thaw(): void {
    this.process?.kill('SIGCONT');
  }

  async kill(): Promise<void> {
    this.expectedEnd = 'SIGKILL';
    this.process?.kill('SIGKILL');
    await this.ended;
  }

  private async endUnless(done: Promise<unknown>, what: string): Promise<void> {
    const timer = setTimeout(() => {
      this.ledger.write({ is: 'broke', how: `${this.name} did not ${what} within ${TIMEOUT} ms` });
      void this.kill();
    }, TIMEOUT);
    await Promise.race([done, this.ended]);
    clearTimeout(timer);
  }
}
