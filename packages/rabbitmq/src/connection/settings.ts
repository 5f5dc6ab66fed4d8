import type { ConnectionOptions } from 'node:tls';
import { unescape } from 'node:querystring';
import { invalidOptions } from '../support/errors.js';
import { parseSecretUrl, splitUrls } from '../support/urls.js';

/** A user and a password. */
export interface Credentials {
  username: string;
  password: string;
  /** When a token from a `credentials` function ends, as a date or in milliseconds since 1970. It is renewed before. */
  expiresAt?: Date | number;
}

/** Fixed credentials, a function that is asked before every attempt, or `'external'` to log in by client certificate. */
export type CredentialsSource = Credentials | (() => Credentials | Promise<Credentials>) | 'external';

export interface BrokerAddress extends Credentials {
  protocol: 'amqp' | 'amqps';
  hostname: string;
  port: number;
  vhost: string;
  heartbeatSeconds?: number;
}

/** What a driver needs to connect. */
export interface ConnectionSettings {
  /** The connection's name in the module, if it has one. */
  name?: string;
  role: 'publishing' | 'consuming';
  addresses: readonly BrokerAddress[];
  credentials?: CredentialsSource;
  tls?: ConnectionOptions;
  heartbeatSeconds?: number;
}

export function parseUrls(urls: string | readonly string[]): BrokerAddress[] {
  const list = splitUrls(urls);
  if (list.length === 0) throw invalidOptions('The option "urls" is empty. Is RABBITMQ_URL set?');
  const addresses = list.map((url, index) => parseUrl(url, list.length > 1 ? `URL ${index + 1}` : 'The URL'));
  if (new Set(addresses.map(({ vhost }) => vhost)).size > 1) {
    throw invalidOptions(
      'The URLs in "urls" name different vhosts. List the nodes of one cluster, each with the same.',
    );
  }
  return addresses;
}

/** Errors never quote the URL, nor carry the parser's error, which holds it. */
function parseUrl(text: string, which: string): BrokerAddress {
  const refuse = (why: string): Error =>
    invalidOptions(`${which} in "urls" ${why}. The form is amqp://user:password@host:5672/vhost.`);
  if (!/^amqps?:\/\//i.test(text)) throw refuse('does not start with amqp:// or amqps://');
  const url = parseSecretUrl(text);
  if (!url) {
    throw refuse(
      'cannot be parsed: check its host and port, and percent-encode / ? # and @ in the password and the vhost',
    );
  }
  if (!url.hostname || url.hostname.includes(','))
    throw refuse('must name one host; give each node a whole URL');
  const heartbeat = url.searchParams.get('heartbeat');
  if (heartbeat !== null && !/^[1-9]\d{0,3}$/.test(heartbeat)) {
    throw refuse('needs a heartbeat of 1 to 9999 seconds, or a dead link would go unnoticed');
  }
  const protocol = url.protocol === 'amqps:' ? 'amqps' : 'amqp';
  const anonymous = !url.username && !url.password;
  return {
    protocol,
    hostname: url.hostname.replace(/^\[|\]$/g, ''),
    port: Number(url.port) || (protocol === 'amqps' ? 5671 : 5672),
    vhost: unescape(url.pathname.slice(1)) || '/',
    username: anonymous ? 'guest' : unescape(url.username),
    password: anonymous ? 'guest' : unescape(url.password),
    heartbeatSeconds: heartbeat === null ? undefined : Number(heartbeat),
  };
}

export async function resolveCredentials(
  source: CredentialsSource | undefined,
  fallback: Credentials,
): Promise<Credentials> {
  const { username, password, expiresAt } =
    typeof source === 'function' ? await source() : typeof source === 'object' ? source : fallback;
  if (typeof username !== 'string' || typeof password !== 'string')
    throw invalidOptions('The "credentials" function must return { username, password }.');
  if (expiresAt === undefined) return { username, password };
  // A token's own "exp" is in seconds, and would be read as a day in 1970.
  if (Number(expiresAt) > Date.UTC(2000)) return { username, password, expiresAt };
  throw invalidOptions('"expiresAt" must be a Date, or milliseconds since 1970. Multiply seconds by 1000.');
}

/** The user, if the options name one that is the same for every login. */
export function fixedUser(options: {
  urls: string | readonly string[];
  credentials?: CredentialsSource;
}): string | undefined {
  const { urls, credentials } = options;
  if (credentials) return (typeof credentials === 'object' && credentials.username) || undefined;
  const [user, another] = new Set(parseUrls(urls).map(({ username }) => username));
  return (another === undefined && user) || undefined;
}
