import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { Transform, type Writable } from 'node:stream';
import { freePort, LOOPBACK, retryOnPortClash } from './ports.js';

/** A TCP proxy on loopback that fails on request. */
export interface FaultProxy {
  /** The target's URL with the proxy's address. */
  readonly url: string;
  /** Client connections that are open now. */
  readonly connections: number;
  /** Destroys the current connections. */
  cut(): void;
  /** Ends the current connections for their clients only. The target holds them until `resume` or `cut`. */
  cutClients(): void;
  /** Silently forwards nothing, not even a close, on current and new connections. */
  stall(): void;
  /** Ends a stall and delivers what was held back. */
  resume(): void;
  /** Limits what each connection may send to the target, on current and new ones. `Infinity` lifts the limit. */
  throttle(bytesPerSecond: number): void;
  /** Resets each new connection. Current ones go on. */
  refuse(): void;
  accept(): void;
  stop(): Promise<void>;
}

const DEFAULT_PORTS: Record<string, number> = {
  'amqp:': 5672,
  'amqps:': 5671,
  'http:': 80,
  'postgres:': 5432,
  'postgresql:': 5432,
  'redis:': 6379,
};

/** Passes each chunk on after the time that it takes at the current rate. Meanwhile TCP holds the sender back. */
function uplink(bytesPerSecond: () => number): Transform {
  return new Transform({
    transform(chunk: Buffer, _encoding, done) {
      const time = (1000 * chunk.length) / bytesPerSecond();
      if (time === 0) done(null, chunk);
      else setTimeout(done, time, null, chunk);
    },
  });
}

/** One client's connection and its counterpart at the target. */
class Link {
  private readonly directions: [from: Socket, to: Writable][];

  constructor(
    private readonly client: Socket,
    private readonly target: Socket,
    private readonly uplink: Transform,
    private stalled: boolean,
  ) {
    // A chunk may still come after the client's close has ended it.
    uplink.on('error', () => {}).pipe(target, { end: false });
    uplink.on('end', () => target.destroySoon());
    this.directions = [
      [client, uplink],
      [target, client],
    ];
    for (const [from, to] of this.directions) {
      // A reset is followed by 'close', which passes it on.
      from.on('error', () => {});
      from.on('close', () => this.passOnClose());
      if (!stalled) from.pipe(to, { end: false });
    }
  }

  stall(): void {
    this.stalled = true;
    for (const [from, to] of this.directions) from.unpipe(to);
  }

  resume(): void {
    if (!this.stalled) return;
    this.stalled = false;
    for (const [from, to] of this.directions) from.pipe(to, { end: false });
    this.passOnClose();
  }

  cut(): void {
    for (const [socket] of this.directions) socket.destroy();
  }

  get closed(): boolean {
    return this.directions.every(([socket]) => socket.destroyed);
  }

  private passOnClose(): void {
    if (this.stalled) return;
    if (this.client.destroyed) this.uplink.end();
    if (this.target.destroyed) this.client.destroySoon();
  }
}

/** Starts a proxy to the host and port of `targetUrl`. */
export async function startProxy(targetUrl: string): Promise<FaultProxy> {
  const url = new URL(targetUrl);
  const address = { host: url.hostname, port: Number(url.port || DEFAULT_PORTS[url.protocol]) };
  const clients = new Set<Socket>();
  const links = new Set<Link>();
  let stalled = false;
  let refusing = false;
  let rate = Infinity;

  const server = createServer({ noDelay: true }, (client) => {
    if (refusing) return void client.on('error', () => {}).resetAndDestroy();
    const target = connect({ ...address, noDelay: true });
    const link = new Link(
      client,
      target,
      uplink(() => rate),
      stalled,
    );
    links.add(link);
    clients.add(client);
    client.on('close', () => clients.delete(client));
    for (const socket of [client, target]) socket.on('close', () => link.closed && links.delete(link));
  });

  url.hostname = LOOPBACK;
  url.port = await retryOnPortClash(async () => {
    const port = await freePort();
    await once(server.listen(port, LOOPBACK), 'listening');
    return String(port);
  });

  const cut = () => links.forEach((link) => link.cut());
  return {
    url: url.href,
    get connections() {
      return clients.size;
    },
    cut,
    cutClients() {
      links.forEach((link) => link.stall());
      clients.forEach((client) => client.destroy());
    },
    stall() {
      stalled = true;
      links.forEach((link) => link.stall());
    },
    resume() {
      stalled = false;
      links.forEach((link) => link.resume());
    },
    throttle: (bytesPerSecond) => void (rate = bytesPerSecond),
    refuse: () => void (refusing = true),
    accept: () => void (refusing = false),
    stop: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        cut();
      }),
  };
}
