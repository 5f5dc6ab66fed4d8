import { spawn, type ChildProcess, type SpawnOptions } from 'node:child_process';

export interface ServerCommand extends Pick<SpawnOptions, 'cwd' | 'env' | 'uid' | 'gid'> {
  /** What errors call the server. */
  name: string;
  file: string;
  args?: string[];
  /** What the server prints once it takes connections. Unlike an open port, it cannot come from somebody else's. */
  ready: RegExp;
  /** The signal that ends it at once; KILL by default. */
  signal?: 'KILL' | 'QUIT';
}

const START_TIMEOUT = 180_000;
const OUTPUT_KEPT = 20_000;

// The shell becomes the server, and leaves a watcher that signals their process group when our end of the pipe
// closes. Exit hooks would not do: none runs when this process gets SIGKILL.
const exitWithParent = (signal: string) =>
  `exec 3<&0; (read -r _ <&3; kill -s ${signal} 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-`;

/** A server that can be killed and started again, and that never outlives this process. */
export class ServerProcess {
  private running?: { child: ChildProcess; ready: Promise<void>; exited: Promise<void> };

  constructor(private readonly command: ServerCommand) {}

  get pid(): number | undefined {
    return this.running?.child.pid;
  }

  /** Resolves when the server is ready. Does nothing if it is running. */
  async start(): Promise<void> {
    this.running ??= this.spawn();
    try {
      await this.running.ready;
    } catch (error) {
      await this.kill();
      throw error;
    }
  }

  /** Resolves when the server is gone. */
  async kill(): Promise<void> {
    this.running?.child.kill(`SIG${this.command.signal ?? 'KILL'}`);
    await this.running?.exited;
  }

  private spawn() {
    const { file, args = [], signal = 'KILL', cwd, env, uid, gid } = this.command;
    const child = spawn('/bin/sh', ['-c', exitWithParent(signal), 'sh', file, ...args], {
      cwd,
      env,
      uid,
      gid,
      detached: true,
    });
    const exited = new Promise<void>((resolve) => {
      const forget = () => {
        if (this.running?.child === child) this.running = undefined;
        resolve();
      };
      child.once('exit', forget).once('error', forget);
    });
    return { child, exited, ready: this.readiness(child) };
  }

  private readiness(child: ChildProcess): Promise<void> {
    return new Promise((resolve, reject) => {
      let output: string | undefined = '';
      const fail = (reason: string) => {
        clearTimeout(timer);
        reject(new Error(`${this.command.name} ${reason}. Its last output:\n${output}`));
      };
      const timer = setTimeout(fail, START_TIMEOUT, `was not ready after ${START_TIMEOUT / 1000} s`);
      // Stays attached once the server is ready, since a full pipe would block it.
      const read = (chunk: Buffer) => {
        if (output === undefined) return;
        output = (output + chunk.toString()).slice(-OUTPUT_KEPT);
        if (!this.command.ready.test(output)) return;
        output = undefined;
        clearTimeout(timer);
        resolve();
      };
      child.stdout?.on('data', read);
      child.stderr?.on('data', read);
      child.once('error', (error) => fail(`could not be run (${error.message})`));
      child.once('close', (code, signal) => fail(`ended (${signal ?? code}) before it was ready`));
    });
  }
}
