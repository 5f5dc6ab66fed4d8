import { messageOf, RabbitError } from '../support/errors.js';
import { replyTextOf } from './driver.js';
import type { BrokerAddress } from './settings.js';

export interface ConnectFailure {
  error: RabbitError;
  permanent: boolean;
}

export const nodeName = ({ hostname, port }: BrokerAddress): string => `${hostname}:${port}`;

/** amqplib gives handshake errors no code, so they are told by their text. */
export function explainConnectFailure(cause: Error, address: BrokerAddress): ConnectFailure {
  const node = `RabbitMQ at ${nodeName(address)}`;
  const refused = (message: string): ConnectFailure => ({
    error: new RabbitError('ACCESS_REFUSED', message, { cause }),
    permanent: true,
  });
  if (/ACCESS.REFUSED|SASL mechanism/.test(cause.message)) {
    return refused(`${node} refused the login. Check the user and the password. (${replyTextOf(cause)})`);
  }
  if (cause.message.includes('Expected ConnectionOpenOk')) {
    return refused(
      `${node} refused the vhost "${address.vhost}". Check that it exists, that the user has permissions on it, and that no connection limit is reached.`,
    );
  }
  const tlsFault = /CERT|SIGNATURE|ERR_SSL|ERR_TLS|ERR_OSSL/.test(
    String((cause as NodeJS.ErrnoException).code),
  );
  const message = tlsFault
    ? `TLS with ${node} failed: ${messageOf(cause).trim()}. Check the port, and the ca, cert and key in the "tls" option.`
    : `${node} cannot be reached: ${messageOf(cause)}.`;
  return { error: new RabbitError('CONNECTION_FAILED', message, { cause }), permanent: tlsFault };
}
