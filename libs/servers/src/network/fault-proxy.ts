import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { freePort, LOOPBACK, retryOnPortClash } from './ports.js';

/** A TCP proxy on loopback that fails on request. */
export interface FaultProxy {
  /** The target's URL with the proxy's address. */
  readonly url: string;
  /** Client connections that are open now. */
  readonly connections: number;
  /** Destroys the current connections. */
  cut(): void;
  /** Silently forwards nothing, not even a close, on current and new connections. */
  stall(): void;
  /** Ends a stall and delivers what was held back. */
  resume(): void;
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

/** One client's connection and its counterpart at the target. */
class Link {
  private readonly directions: [from: Socket, to: Socket][];

  constructor(
    client: Socket,
    target: Socket,
    private stalled: boolean,
  ) {
    this.directions = [
      [client, target],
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
    for (const [from, to] of this.directions) if (from.destroyed) to.destroySoon();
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

  const server = createServer({ noDelay: true }, (client) => {
    if (refusing) return void client.on('error', () => {}).resetAndDestroy();
    const target = connect({ ...address, noDelay: true });
    const link = new Link(client, target, stalled);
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
    stall() {
      stalled = true;
      links.forEach((link) => link.stall());
    },
    resume() {
      stalled = false;
      links.forEach((link) => link.resume());
    },
    refuse: () => void (refusing = true),
    accept: () => void (refusing = false),
    stop: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        cut();
      }),
  };
}
