import { unescape } from 'node:querystring';
import { z } from 'zod';
import { parseSecretUrl, splitUrls } from '../../rabbitmq/src/internal.js';

/** The nodes of one broker: a URI, a list, or a comma-separated string. `undefined` is refused. */
export type Uris = string | readonly string[] | undefined;

const FORM =
  'expected amqp://user:password@host:5672/vhost, with / ? # and @ percent-encoded in the password and the vhost';

/** Takes what the module's `urls` takes, and gives what means the same to the broker's own client. */
export const uris: z.ZodType<string[]> = z
  .union([z.string(), z.array(z.string())], 'expected a URI or a list of them; is its variable set?')
  .transform((given) => splitUrls(given).map(normalize))
  .pipe(z.array(z.string(FORM)).min(1, 'is empty; is its variable set?'));

const reencode = (text: string): string => encodeURIComponent(unescape(text));

function normalize(text: string): string | undefined {
  const url = parseSecretUrl(text);
  if (!url || !/^amqps?:$/.test(url.protocol)) return undefined;
  const user = url.username && `${reencode(url.username)}:${reencode(url.password)}@`;
  // Left out, the broker would take the vhost to be the link's own, or the one with the empty name.
  const vhost = reencode(url.pathname.slice(1) || '/');
  return `${url.protocol}//${user}${url.host}/${vhost}${url.search}`;
}

/** A direct connection inside the broker, which needs no password. */
export const localUri = (vhost: string): string => `amqp:///${encodeURIComponent(vhost)}`;
