import { unescape } from 'node:querystring';
import { resolveCredentials, type BrokerAddress } from '../connection/settings.js';
import type { BrokerOptions } from './options/module-options.js';
import { invalidOptions } from '../support/errors.js';
import { parseSecretUrl } from '../support/urls.js';
import type { ManagementAccess } from '../topology/declarable.js';

/** Takes the credentials out of the URL, so that it can be shown in errors. */
export function managementAccess(
  text: string,
  broker: BrokerAddress,
  { credentials, tls }: Pick<BrokerOptions, 'credentials' | 'tls'>,
): ManagementAccess {
  const url = parseSecretUrl(text.trim());
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw invalidOptions(
      'The option "management" must be a URL such as http://user:password@host:15672, with the password percent-encoded.',
    );
  }
  const own = url.username
    ? { username: unescape(url.username), password: unescape(url.password) }
    : undefined;
  return {
    url: url.origin + url.pathname.replace(/(\/api)?\/*$/, ''),
    vhost: broker.vhost,
    tls,
    credentials: () => resolveCredentials(own ?? credentials, broker),
  };
}
