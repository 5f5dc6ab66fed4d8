import { randomInt } from 'node:crypto';
import { hostname } from 'node:os';
import { AmqpConnectionManagerClass, type ConnectionUrl } from 'amqp-connection-manager';
import { credentials as mechanisms, type ChannelModel, type ConfirmChannel } from 'amqplib';
import { onAbort } from '../support/abort.js';
import { RabbitError } from '../support/errors.js';
import { ignore } from '../support/maybe-promise.js';
import { backoff, endsWithin, FlapGuard, systemClock } from '../support/time.js';
import { attachOverAmqp10 } from './amqp10-attach.js';
import { AmqplibChannel } from './amqplib-channel.js';
import { AmqplibFrames } from './amqplib-frames.js';
import { AmqplibReplyChannel } from './amqplib-reply-channel.js';
import { AmqplibSocket } from './amqplib-socket.js';
import { explainConnectFailure, nodeName, type ConnectFailure } from './connect-failure.js';
import {
  replyCodeOf,
  replyTextOf,
  type DriverChannel,
  type DriverConnection,
  type DriverObserver,
  type RabbitDriver,
} from './driver.js';
import { Login } from './login.js';
import type { BrokerAddress, ConnectionSettings } from './settings.js';

const ATTEMPT_TIMEOUT = 5000;
const CLOSE_TIMEOUT = 1000;
const DEFAULT_HEARTBEAT_SECONDS = 20;
/** Frame error, syntax error and unexpected frame: something that we sent is to blame. */
const BAD_FRAME_CODES = new Set<unknown>([501, 502, 505]);
/** On RabbitMQ 3, a consumer with these arguments gets no message. */
const NO_CREDIT = { 'x-credit': { credit: { '!': 'long', value: 0 }, drain: false } };

export const amqplibDriver: RabbitDriver = {
  clock: systemClock,
  connect: (settings, observer) => new ManagedConnection(settings, observer),
};

/** amqp-connection-manager keeps the connection. We hand it one node at a time, to pace it and to log in afresh. */
class ManagedConnection implements DriverConnection {
  private readonly manager: AmqpConnectionManagerClass;
  private readonly addresses: BrokerAddress[] = [];
  private readonly login: Login;
  private readonly flaps = new FlapGuard();
  private readonly closing = new AbortController();
  /** Aborting it destroys the socket of the latest attempt. */
  private attempt = new AbortController();
  private live?: {
    model: ChannelModel;
    socket: AmqplibSocket;
    frames: AmqplibFrames;
    error?: Error;
    reusable?: Promise<void>;
  };
  private turn = 0;
  private pause = 0;
  private failedPasses = 0;
  private failures: ConnectFailure[] = [];

  constructor(
    private readonly settings: ConnectionSettings,
    private readonly observer: DriverObserver,
  ) {
    this.login = new Login(settings.credentials);
    for (const address of settings.addresses)
      this.addresses.splice(randomInt(this.addresses.length + 1), 0, address);
    this.manager = new AmqpConnectionManagerClass(null, {
      findServers: () => this.nextServer(),
      // Zero would mean the heartbeat interval.
      reconnectTimeInSeconds: 0.001,
    });
    // Never pass these events on: they carry the password.
    this.manager.on('connect', ({ connection }: { connection: ChannelModel }) => this.connected(connection));
    this.manager.on('connectFailed', ({ err }: { err: Error }) => this.attemptFailed(err));
    this.manager.on('disconnect', ({ err }: { err?: Error }) => this.disconnected(err));
    this.manager.on('blocked', ({ reason }: { reason: string }) => observer.blocked(reason));
    this.manager.on('unblocked', () => observer.blocked(undefined));
    this.manager.connect().catch(ignore);
  }

  get serverVersion(): string | undefined {
    return this.live?.model.connection.serverProperties.version;
  }

  async openChannel(mode: 'plain' | 'confirm', repliesOnly = false): Promise<DriverChannel> {
    const { live } = this;
    if (!live) throw new Error('The connection is down');
    await live.reusable;
    const raw = await (mode === 'confirm' && !repliesOnly
      ? live.model.createConfirmChannel()
      : live.model.createChannel());
    // The reply and the connection's close can come in one read, and the channel's own event has then passed.
    if (this.live !== live) throw new Error('The connection is down');
    // amqplib frees a refused channel's number while its frames are still queued. A new channel's
    // open could overtake them, which the broker answers by closing the connection.
    raw.on('error', () => (live.reusable = live.socket.flushed().catch(ignore)));
    const channel = new (repliesOnly ? AmqplibReplyChannel : AmqplibChannel)(
      raw as ConfirmChannel,
      live.socket,
      live.frames,
      () => (BAD_FRAME_CODES.has(replyCodeOf(live.error)) ? live.error : undefined),
    );
    raw.on('error', (refusal: Error) => {
      channel.staleLogin = this.attempt.signal.aborted || this.login.needsNewLogin(refusal);
      if (channel.staleLogin) this.restart(new Error(`it needs a new login. ${replyTextOf(refusal)}`));
    });
    return channel;
  }

  async touchQueues(queues: readonly string[]): Promise<void> {
    const { live, address, attempt } = this;
    const { credentials, tls } = this.settings;
    const { product, version = '' } = live?.model.connection.serverProperties ?? {};
    // Other brokers have no quorum queues.
    if (product !== 'RabbitMQ') return;
    if (Number.parseInt(version) >= 4) {
      // Asked afresh, since a token with no stated expiry may have lapsed on the open connection.
      const login = credentials === 'external' ? undefined : await this.login.ask(address, attempt.signal);
      return attachOverAmqp10(address, login, tls, queues, attempt.signal);
    }
    const channel = await this.openChannel('plain');
    const raw = channel.raw as ConfirmChannel;
    try {
      for (const queue of queues) {
        const { consumerTag } = await raw.consume(queue, ignore, { arguments: NO_CREDIT });
        await raw.cancel(consumerTag);
      }
    } finally {
      await channel.close();
    }
  }

  restart(cause: Error): void {
    if (this.live) this.attempt.abort(cause);
  }

  async close(): Promise<void> {
    this.closing.abort();
    const closed = this.manager.close().catch(ignore);
    if (this.live) await endsWithin(CLOSE_TIMEOUT, closed);
    this.attempt.abort();
  }

  private get address(): BrokerAddress {
    return this.addresses[this.turn % this.addresses.length] as BrokerAddress;
  }

  private async nextServer(): Promise<ConnectionUrl> {
    if (this.pause > 0) await systemClock.sleep(this.pause, this.closing.signal);
    this.pause = 0;
    this.closing.signal.throwIfAborted();
    const { address } = this;
    const { credentials, tls, heartbeatSeconds, name, role } = this.settings;
    const { username, password } = (this.login.current = await this.login.ask(address, this.closing.signal));
    this.closing.signal.throwIfAborted();
    this.attempt = new AbortController();
    return {
      url: {
        protocol: address.protocol,
        hostname: address.hostname,
        port: address.port,
        username,
        password,
        // amqplib decodes the vhost, even in this form.
        vhost: encodeURIComponent(address.vhost),
        heartbeat: heartbeatSeconds ?? address.heartbeatSeconds ?? DEFAULT_HEARTBEAT_SECONDS,
      },
      connectionOptions: {
        ...tls,
        // Nagle's algorithm would add 40 ms to every round trip.
        noDelay: true,
        writableHighWaterMark: 256 * 1024,
        timeout: ATTEMPT_TIMEOUT,
        signal: this.attempt.signal,
        credentials: credentials === 'external' ? mechanisms.external() : undefined,
        clientProperties: { connection_name: `${hostname()}:${process.pid} ${name ?? 'default'} ${role}` },
      },
    } as unknown as ConnectionUrl;
  }

  private connected(model: ChannelModel): void {
    const live: typeof this.live = {
      model,
      socket: new AmqplibSocket(model),
      frames: new AmqplibFrames(model),
    };
    model.on('error', (error) => (live.error = error));
    this.live = live;
    this.failures = [];
    this.failedPasses = 0;
    this.flaps.up();
    if (this.closing.signal.aborted) return;
    const ended = this.attempt.signal;
    const closed = new Promise((resolve) => onAbort(ended, () => resolve(undefined)));
    void this.login.keepRenewing(this.address, {
      ended,
      // The broker refuses a secret by closing the connection, and amqplib then never answers.
      updateSecret: (secret) => Promise.race([model.updateSecret(Buffer.from(secret), 'renewal'), closed]),
      restart: (cause) => this.restart(cause),
    });
    const user = this.settings.credentials === 'external' ? undefined : this.login.current?.username;
    this.observer.connected(nodeName(this.address), user);
  }

  private disconnected(cause: Error | undefined): void {
    this.live = undefined;
    cause = (this.attempt.signal.reason as Error | undefined) ?? cause;
    // After a missed heartbeat amqplib only half-closes, which a dead peer never completes.
    this.attempt.abort();
    this.turn++;
    this.pause = this.flaps.down();
    this.observer.disconnected(cause ?? new Error('The connection was closed'));
  }

  private attemptFailed(cause: Error): void {
    if (this.closing.signal.aborted) return;
    this.failures.push(explainConnectFailure(cause, this.address));
    this.turn++;
    if (this.failures.length < this.addresses.length) return;

    const failures = this.failures.splice(0);
    this.pause = backoff(++this.failedPasses);
    const permanent = failures.find((failure) => failure.permanent);
    const message = failures.map(({ error }) => error.message).join(' ');
    this.observer.failed(
      permanent?.error ?? new RabbitError('CONNECTION_FAILED', message, { cause }),
      !!permanent,
    );
  }
}
