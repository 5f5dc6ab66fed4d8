import { messageOf, RabbitError } from '../support/errors.js';
import { deferred } from '../support/maybe-promise.js';
import { endsWithin } from '../support/time.js';
import type { DriverChannel, DriverConnection, RabbitDriver } from './driver.js';
import type { ConnectionSettings } from './settings.js';

/** The state of one of a broker's two connections. */
export interface ConnectionStatus {
  /** The `name` of the module's options, if it has one. */
  connection?: string;
  role: 'publishing' | 'consuming';
  state: 'connecting' | 'connected' | 'blocked' | 'closed';
  /** `host:port`, while connected. */
  node?: string;
  /** Why it is connecting or blocked. */
  reason?: string;
}

const OPEN_TIMEOUT = 20_000;

/** A connection that restores itself, and its state. Channels on it do not: their owners open new ones. */
export class Connection {
  status: ConnectionStatus;
  /** Why the latest attempts failed, until one succeeds. */
  failure?: { error: RabbitError; permanent: boolean };
  failedPasses = 0;
  /** Who first logged in, if the driver knows. */
  user?: string;
  /** Aborts when the present connection ends. Each new connection has a new signal. */
  lost: AbortSignal = AbortSignal.abort();
  private loss?: AbortController;
  private nextLogin = deferred();
  private link?: DriverConnection;
  private onChannel?: (raw: unknown) => void;

  constructor(
    private readonly driver: RabbitDriver,
    private readonly settings: ConnectionSettings,
    private readonly changed: (status: ConnectionStatus, before: ConnectionStatus) => void,
  ) {
    this.status = { connection: settings.name, role: settings.role, state: 'connecting' };
  }

  get up(): boolean {
    return this.status.state === 'connected' || this.status.state === 'blocked';
  }

  get serverVersion(): string | undefined {
    return this.link?.serverVersion;
  }

  /** `onChannel` sees each new channel before it is used. */
  open(onChannel?: (raw: unknown) => void): void {
    if (this.status.state === 'closed') return;
    this.onChannel = onChannel;
    this.link ??= this.driver.connect(this.settings, {
      connected: (node, user) => {
        this.user ??= user;
        this.failure = undefined;
        this.failedPasses = 0;
        this.become('connected', node);
        this.nextLogin.resolve();
        this.nextLogin = deferred();
      },
      disconnected: (cause) => this.become('connecting', undefined, messageOf(cause)),
      failed: (error, permanent) => {
        this.failure = { error, permanent };
        this.failedPasses++;
        this.become('connecting', undefined, error.message);
      },
      blocked: (reason) =>
        this.become(reason === undefined ? 'connected' : 'blocked', this.status.node, reason),
    });
  }

  /** `transitTime` says how long the call may wait behind what was written before it. */
  async openChannel(
    mode: 'plain' | 'confirm' = 'plain',
    { repliesOnly = false, transitTime = (): number => 0 } = {},
  ): Promise<DriverChannel> {
    if (this.status.state === 'closed') throw new RabbitError('CLOSED', 'The application has been closed.');
    try {
      if (!this.link || !this.up) throw new Error(this.status.reason ?? 'not connected yet');
      const channel = await this.restartIfUnanswered(this.link.openChannel(mode, repliesOnly), transitTime);
      this.onChannel?.(channel.raw);
      return channel;
    } catch (cause) {
      throw new RabbitError(
        'CONNECTION_FAILED',
        `No channel to RabbitMQ could be opened: ${messageOf(cause)}`,
        { cause },
      );
    }
  }

  /** Resolves when it has connected anew or is closed, or after `timeout`. */
  async whenRestored(timeout: number): Promise<void> {
    await endsWithin(timeout, this.nextLogin.promise);
  }

  /** Counts as a use of each queue, and takes none of its messages. */
  async touchQueues(queues: readonly string[]): Promise<void> {
    await this.link?.touchQueues?.(queues);
  }

  /** For a broker that sends heartbeats but has stopped answering. */
  restart(reason: string): void {
    this.link?.restart?.(new Error(reason));
  }

  async close(): Promise<void> {
    this.become('closed');
    this.nextLogin.resolve();
    await this.link?.close();
  }

  private async restartIfUnanswered(
    opening: Promise<DriverChannel>,
    transitTime: () => number,
  ): Promise<DriverChannel> {
    let silence = 0;
    while (!(await endsWithin(OPEN_TIMEOUT / 2, opening))) {
      silence = this.status.state === 'connected' ? silence + OPEN_TIMEOUT / 2 : 0;
      if (silence >= OPEN_TIMEOUT + transitTime())
        this.restart(`the broker did not open a channel within ${OPEN_TIMEOUT} ms`);
    }
    return opening;
  }

  private become(state: ConnectionStatus['state'], node?: string, reason?: string): void {
    const before = this.status;
    if (before.state === 'closed') return;
    this.status = { ...before, state, node, reason };
    if (!this.up) this.loss?.abort();
    else if (this.lost.aborted) this.lost = (this.loss = new AbortController()).signal;
    this.changed(this.status, before);
  }
}
