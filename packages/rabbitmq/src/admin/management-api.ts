import { request as httpRequest, type IncomingMessage } from 'node:http';
import { request as httpsRequest, type RequestOptions } from 'node:https';
import { text } from 'node:stream/consumers';
import { rootCertificates, type ConnectionOptions } from 'node:tls';
import { messageOf, RabbitError } from '../support/errors.js';
import { printable } from '../support/text.js';
import { withTimeout } from '../support/time.js';
import type { ManagementAccess } from '../topology/declarable.js';

const TIMEOUT = 10_000;
const PAGE_SIZE = 500;
const REASON_LENGTH = 400;

/** Statistics lag by seconds, and may be turned off. Without them, a listing comes from the broker's own records. */
export const WITHOUT_STATISTICS = { disable_stats: 'true' };

/** The segments after `/api/`, not encoded. */
export type Path = readonly string[];

/** What a caller knows about its requests, for the errors. */
export interface Purpose {
  /** Starts each error, as in `Shovel "orders"`. */
  subject: string;
  /** The user tag that the requests need. */
  tag: 'management' | 'policymaker' | 'monitoring';
  /** The remedy for a definition that the broker refuses, if the caller knows one. */
  remedy?(reason: string): string | undefined;
  timeout?: number;
  signal?: AbortSignal;
}

export interface ManagedBroker {
  readonly management?: ManagementAccess;
  readonly options: { template: { timeout: number } };
}

interface Answer {
  status: number;
  /** Nothing unless it is JSON. */
  body?: unknown;
}

/** RabbitMQ's management API. It follows no redirect, so the password goes to the named host alone. */
export class ManagementApi {
  /** For calls about queues, which wait for the API as long as they wait for the broker. Nothing without a URL. */
  static of({ management, options }: ManagedBroker, subject: string): ManagementApi | undefined {
    const { timeout } = options.template;
    return management && new ManagementApi(management, { subject, tag: 'management', timeout });
  }

  constructor(
    private readonly access: ManagementAccess,
    private readonly purpose: Purpose,
  ) {}

  get vhost(): string {
    return this.access.vhost;
  }

  /** Nothing if there is no such thing. */
  async get<T>(path: Path, query: Record<string, string> = {}): Promise<T | undefined> {
    const answer = await this.request('GET', path, query);
    // A path that no plugin serves gets a bare refusal, whose status depends on the version.
    const unserved = answer.body === undefined && [400, 405, 406].includes(answer.status);
    if (answer.status === 404 || unserved) return undefined;
    if (answer.status !== 200 || answer.body === undefined) throw this.refusal(answer);
    return answer.body as T;
  }

  /** Every item of a listing of the vhost, whether or not the broker pages it. */
  async list<T>(kind: string, query: Record<string, string> = {}): Promise<T[]> {
    const all: T[] = [];
    for (let page = 1; ; page++) {
      const paging = { ...query, page: String(page), page_size: String(PAGE_SIZE) };
      const reply = await this.get<T[] | { items?: T[]; page_count: number }>([kind, this.vhost], paging);
      if (Array.isArray(reply)) return reply;
      if (!reply?.items) throw this.refusal({ status: reply ? 200 : 404 });
      all.push(...reply.items);
      if (page >= reply.page_count) return all;
    }
  }

  async put(path: Path, body: object): Promise<void> {
    const answer = await this.request('PUT', path, {}, JSON.stringify(body));
    if (answer.status !== 201 && answer.status !== 204) throw this.refusal(answer);
  }

  private async request(
    method: string,
    path: Path,
    query: Record<string, string>,
    body?: string,
  ): Promise<Answer> {
    const { subject, timeout = TIMEOUT } = this.purpose;
    const url = new URL(`${this.access.url}/api/${path.map(encodeURIComponent).join('/')}`);
    url.search = new URLSearchParams(query).toString();
    const deadline = AbortSignal.timeout(timeout);
    const signal = this.purpose.signal ? AbortSignal.any([deadline, this.purpose.signal]) : deadline;
    try {
      const { username, password } = await withTimeout(timeout, this.access.credentials(), noLogin);
      const options: RequestOptions = {
        method,
        signal,
        auth: `${username}:${password}`,
        headers: body === undefined ? {} : { 'content-type': 'application/json' },
        // A kept socket would fail the first request after a node's restart.
        agent: false,
        ...trustOf(this.access.tls),
      };
      const send = url.protocol === 'https:' ? httpsRequest : httpRequest;
      const response = await new Promise<IncomingMessage>((resolve, reject) =>
        send(url, options, resolve).on('error', reject).end(body),
      );
      return { status: response.statusCode as number, body: parseJson(await text(response)) };
    } catch (cause) {
      const why = deadline.aborted ? `no answer within ${timeout} ms` : messageOf(cause);
      throw new RabbitError(
        'CONNECTION_FAILED',
        `${subject}: the management API at ${this.access.url} cannot be reached (${why}). Check the URL, and that the plugin rabbitmq_management is enabled.`,
        { cause },
      );
    }
  }

  private refusal({ status, body }: Answer): RabbitError {
    const { url, vhost } = this.access;
    const { subject, tag } = this.purpose;
    const stated = (body as { reason?: unknown } | null | undefined)?.reason;
    const reason = stated === undefined ? `status ${status}` : brokerWords(stated);
    const start = `${subject}: the management API at ${url}`;
    if (status === 401 || status === 403) {
      return new RabbitError(
        'ACCESS_REFUSED',
        `${start} refused access (${reason}). Check the password, and give the user the tag "${tag}" (rabbitmqctl set_user_tags) and permissions on the vhost "${vhost}".`,
      );
    }
    if (status >= 500 || status === 408 || status === 429) {
      return new RabbitError('CONNECTION_FAILED', `${start} is not available (${reason}).`);
    }
    if (status === 400) {
      const remedy = this.purpose.remedy?.(reason) ?? '';
      return new RabbitError('INVALID_OPTIONS', `${start} refused it (${reason}). ${remedy}`.trim());
    }
    return new RabbitError(
      'INVALID_OPTIONS',
      `${start} gave an unexpected answer (${reason}). Check that this is the API's own address, with no redirect, and that it has the vhost "${vhost}".`,
    );
  }
}

/** The broker's words on one line, without URIs, which it quotes with their passwords, as text or as bytes. */
export function brokerWords(words: unknown): string {
  const line = (typeof words === 'string' ? words : JSON.stringify(words))
    .replace(/amqps?:\/\/[^\s"]*/gi, '<uri>')
    .replace(/\d+(,\s*\d+){5,}/g, '<bytes>')
    .replace(/\s+/g, ' ');
  return printable(line.trim().slice(0, REASON_LENGTH));
}

/** The API may sit behind a proxy with a public certificate, and under another name than the AMQP port. */
function trustOf({ ca, cert, key, pfx, passphrase }: ConnectionOptions = {}): RequestOptions {
  return { ca: ca && [...rootCertificates, ca].flat(), cert, key, pfx, passphrase };
}

const noLogin = (): Error => new Error('the "credentials" function did not answer');

function parseJson(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}
