import { once } from 'node:events';
import { connect as connectPlain, isIP, type Socket } from 'node:net';
import { connect as connectTls, type ConnectionOptions } from 'node:tls';
import type { EventContext } from 'rhea';
import { onAbort } from '../support/abort.js';
import { ignore } from '../support/maybe-promise.js';
import { ReplyCode } from './driver.js';
import type { BrokerAddress, Credentials } from './settings.js';

const TIMEOUT = 10_000;
const FAILURES = [
  'error',
  'protocol_error',
  'connection_error',
  'session_error',
  'receiver_error',
  'disconnected',
];

/**
 * Attaches to each queue as a consumer with no credit, which gets no message. RabbitMQ 4 offers that only in
 * AMQP 1.0, on the same port. With no credentials, it logs in by the client certificate.
 */
export async function attachOverAmqp10(
  { protocol, hostname: host, port, vhost }: BrokerAddress,
  login: Credentials | undefined,
  tls: ConnectionOptions | undefined,
  queues: readonly string[],
  signal: AbortSignal,
): Promise<void> {
  const container = (await import('rhea')).default.create_container({ id: 'nestjs-warren' });
  // rhea's own PLAIN garbles credentials that are not ASCII.
  const response = Buffer.from(login ? `\0${login.username}\0${login.password}` : '');
  const start = (answer: (error: undefined, response: Buffer) => void): void => answer(undefined, response);
  const failure = new AbortController();
  for (const event of FAILURES) container.on(event, (it?: EventContext) => failure.abort(it?.session?.error));

  const options = { host, port, noDelay: true };
  const socket =
    protocol === 'amqps'
      ? connectTls({ servername: isIP(host) ? undefined : host, ...tls, ...options })
      : connectPlain(options);
  socket.setTimeout(TIMEOUT, () => failure.abort());
  const unsubscribe = onAbort(signal, () => failure.abort());
  const connect = (_port: number, _host: string, _options: unknown, ready: () => void): Socket =>
    socket.once('connect', ready);
  try {
    // Not inline, because rhea's types lack `sasl_mechanisms`.
    const settings = {
      hostname: `vhost:${vhost}`,
      sasl_mechanisms: { [login ? 'PLAIN' : 'EXTERNAL']: { start } },
      reconnect: false,
      host,
      port,
      connection_details: () => ({ host, port, connect }),
    };
    const connection = container.connect(settings);
    for (const queue of queues) {
      const receiver = connection.open_receiver({
        source: `/queues/${encodeURIComponent(queue)}`,
        credit_window: 0,
      });
      await once(receiver, 'receiver_open', failure);
      receiver.close();
    }
    connection.close();
    await once(connection, 'connection_close', failure);
  } catch (cause) {
    const { condition } = (failure.signal.reason ?? {}) as { condition?: string };
    const error = new Error('the broker refused a consumer over AMQP 1.0, or did not answer', { cause });
    throw Object.assign(error, condition === 'amqp:unauthorized-access' && { code: ReplyCode.accessRefused });
  } finally {
    unsubscribe();
    // rhea stops its heartbeat, which would keep the process alive, only on an error or the peer's end.
    socket.on('error', ignore).destroy(new Error('The connection is no longer needed.'));
  }
}
