import { until } from '../until.js';

const REQUEST_TIMEOUT = 30_000;
const segment = encodeURIComponent;

/** The management API answered with an error status. */
export class ManagementError extends Error {
  override readonly name = 'ManagementError';

  constructor(
    request: string,
    readonly status: number,
    body: string,
  ) {
    super(`${request} answered ${status}: ${body}`);
  }
}

/** RabbitMQ's management API. A path is relative to `/api/`, with its names already encoded. */
export class ManagementClient {
  private readonly urls: [URL, ...URL[]];

  /** Each URL carries its credentials. The others are asked when the first cannot be reached. */
  constructor(url: string, ...fallbacks: string[]) {
    this.urls = [new URL(url), ...fallbacks.map((fallback) => new URL(fallback))];
  }

  get<T = unknown>(path: string): Promise<T> {
    return this.request('GET', path);
  }

  put<T = unknown>(path: string, body: unknown = {}): Promise<T> {
    return this.request('PUT', path, body);
  }

  post<T = unknown>(path: string, body: unknown = {}): Promise<T> {
    return this.request('POST', path, body);
  }

  delete<T = unknown>(path: string, body?: unknown): Promise<T> {
    return this.request('DELETE', path, body);
  }

  /** Creates a vhost in which this client's user may do anything. */
  async createVhost(name: string): Promise<void> {
    const everything = { configure: '.*', write: '.*', read: '.*' };
    await this.put(`vhosts/${segment(name)}`);
    await this.put(`permissions/${segment(name)}/${this.urls[0].username}`, everything);
  }

  /** Does nothing if the vhost is gone. */
  async deleteVhost(name: string): Promise<void> {
    await this.delete(`vhosts/${segment(name)}`).catch(ignoreNotFound);
  }

  /** Has the broker close every connection that the vhost has now, and resolves to their number. */
  async closeConnections(vhost: string): Promise<number> {
    const names = await this.connectionNames(vhost);
    // Closing by name answers 404 until the statistics have caught up with a new connection.
    const close = (name: string) =>
      until(
        () =>
          this.delete(`connections/${segment(name)}`).then(
            () => true,
            async () => !(await this.connectionNames(vhost)).includes(name),
          ),
        { what: `the broker to close ${name}` },
      );
    await Promise.all(names.map(close));
    return names.length;
  }

  /** Asks user by user, because only that listing is live; the others come from periodic statistics. */
  private async connectionNames(vhost: string): Promise<string[]> {
    const users = await this.get<{ name: string }[]>('users');
    const listings = await Promise.all(
      users.map(({ name }) =>
        this.get<{ name: string; vhost: string }[]>(`connections/username/${segment(name)}`).catch(
          ignoreNotFound,
        ),
      ),
    );
    return listings
      .flatMap((connections) => connections ?? [])
      .filter((connection) => connection.vhost === vhost)
      .map((connection) => connection.name);
  }

  private async request<T>(method: string, path: string, body?: unknown): Promise<T> {
    const apiPath = `/api/${path.replace(/^\/?(api\/)?/, '')}`;
    const response = await this.send(method, apiPath, body);
    const text = await response.text();
    if (!response.ok) throw new ManagementError(`${method} ${apiPath}`, response.status, text);
    return (text ? JSON.parse(text) : undefined) as T;
  }

  private async send(method: string, apiPath: string, body: unknown): Promise<Response> {
    let cause: unknown;
    for (const url of this.urls) {
      const credentials = Buffer.from(decodeURIComponent(`${url.username}:${url.password}`));
      try {
        return await fetch(url.origin + url.pathname.replace(/\/$/, '') + apiPath, {
          method,
          headers: {
            authorization: `Basic ${credentials.toString('base64')}`,
            'content-type': 'application/json',
            // A kept socket would fail the first request after a node's restart.
            connection: 'close',
          },
          body: body === undefined ? undefined : JSON.stringify(body),
          signal: AbortSignal.timeout(REQUEST_TIMEOUT),
        });
      } catch (error) {
        cause = error;
      }
    }
    const origins = this.urls.map((url) => url.origin).join(', ');
    throw new Error(`No management API answers at ${origins}`, { cause });
  }
}

function ignoreNotFound(error: unknown): undefined {
  if (!(error instanceof ManagementError && error.status === 404)) throw error;
}
