import { fork, type ChildProcess } from 'node:child_process';
import { createInterface } from 'node:readline';
import { freePort, until } from '#servers';

const LINES_KEPT = 10;

/** One of the samples, run as it would be in production. */
export class ServiceProcess {
  readonly lastLines: string[] = [];
  onLine?: (line: string) => void;
  readonly url: string;
  readonly ended: Promise<void>;
  private readonly child: ChildProcess;
  private running = true;

  private constructor(
    readonly name: string,
    rabbitUrls: string[],
    port: number,
  ) {
    const env = { ...process.env, RABBITMQ_URL: rabbitUrls.join(), HOST: '127.0.0.1', PORT: `${port}` };
    this.url = `http://${env.HOST}:${port}`;
    this.child = fork(new URL(`../../${name}/src/main.js`, import.meta.url), {
      env,
      execArgv: ['--import', new URL('./exit-with-parent.js', import.meta.url).href],
      silent: true,
    });
    for (const input of [this.child.stdout, this.child.stderr]) {
      if (input) createInterface({ input }).on('line', (line) => this.record(line));
    }
    this.ended = new Promise((resolve) => {
      this.child.once('close', () => {
        this.running = false;
        resolve();
      });
    });
  }

  static async launch(name: string, rabbitUrls: string[]): Promise<ServiceProcess> {
    return new ServiceProcess(name, rabbitUrls, await freePort());
  }

  async whenHealthy(): Promise<void> {
    const what = `${this.name} to be healthy`;
    const isUp = async (): Promise<boolean> =>
      ((await (await fetch(`${this.url}/health`)).json()) as { status: string }).status === 'ok';
    await until(async () => !this.running || (await isUp()), { what, timeout: 120_000 });
    if (!this.running) throw new Error(`The ${this.name} service ended before it was healthy.`);
  }

  stop(): Promise<void> {
    this.child.kill('SIGTERM');
    return this.ended;
  }

  private record(line: string): void {
    if (this.lastLines.push(line) > LINES_KEPT) this.lastLines.shift();
    this.onLine?.(line);
  }
}
