import { connect as connectPlain, isIP } from 'node:net';
import { connect as connectTls, type ConnectionOptions } from 'node:tls';
import { onAbort } from '../support/abort.js';
import type { BrokerAddress, Credentials } from './settings.js';

const TIMEOUT = 10_000;
const Code = { open: 0x10, begin: 0x11, attach: 0x12, end: 0x17, close: 0x18, source: 0x28, target: 0x29 };
const Sasl = { init: 0x41, outcome: 0x44 };
const [NULL, TRUE, ZERO] = [0x40, 0x41, 0x43].map((byte) => Buffer.of(byte)) as [Buffer, Buffer, Buffer];

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}
const sized = (type: number, bytes: Buffer): Buffer =>
  Buffer.concat([Buffer.of(type), uint32(bytes.length), bytes]);
const binary = (text: string): Buffer => sized(0xb0, Buffer.from(text));
const string = (text: string): Buffer => sized(0xb1, Buffer.from(text));
const symbol = (text: string): Buffer => sized(0xb3, Buffer.from(text));
const described = (code: number, ...fields: Buffer[]): Buffer =>
  Buffer.concat([Buffer.of(0, 0x53, code), sized(0xd0, Buffer.concat([uint32(fields.length), ...fields]))]);
const protocolHeader = (id: number): Buffer => Buffer.of(...Buffer.from('AMQP'), id, 1, 0, 0);

function frame(code: number, ...fields: Buffer[]): Buffer {
  const body = described(code, ...fields);
  return Buffer.concat([uint32(8 + body.length), Buffer.of(2, code === Sasl.init ? 1 : 0, 0, 0), body]);
}

/** The descriptor of each frame that has one. */
async function* codesFrom(socket: AsyncIterable<Buffer>): AsyncGenerator<number> {
  let unread = Buffer.alloc(0);
  for await (const chunk of socket) {
    for (unread = Buffer.concat([unread, chunk]); unread.length >= 8;) {
      const size = unread.toString('latin1', 0, 4) === 'AMQP' ? 8 : Math.max(8, unread.readUInt32BE());
      if (unread.length < size) break;
      if (size > 10) yield unread.readUInt8(10);
      unread = unread.subarray(size);
    }
  }
}

/**
 * Attaches to each queue as a consumer with no credit, which gets no message. RabbitMQ 4 offers that only in
 * AMQP 1.0, on the same port. With no credentials, it logs in by the client certificate.
 */
export async function touchOverAmqp10(
  { protocol, hostname: host, port, vhost }: BrokerAddress,
  login: Credentials | undefined,
  tls: ConnectionOptions | undefined,
  queues: readonly string[],
  signal: AbortSignal,
): Promise<void> {
  const options = { host, port, noDelay: true };
  const socket =
    protocol === 'amqps'
      ? connectTls({ servername: isIP(host) ? undefined : host, ...tls, ...options })
      : connectPlain(options);
  socket.setTimeout(TIMEOUT, () =>
    socket.destroy(new Error(`the broker did not answer within ${TIMEOUT} ms`)),
  );
  const unsubscribe = onAbort(signal, () => socket.destroy());
  const codes = codesFrom(socket);
  const ask = async (answer: number, ...frames: Buffer[]): Promise<void> => {
    socket.write(Buffer.concat(frames));
    for (let code; (code = (await codes.next()).value as number | undefined) !== answer;) {
      if (code === undefined || code === Code.end || code === Code.close)
        throw new Error('the broker refused a consumer over AMQP 1.0');
    }
  };
  try {
    const response = binary(login ? `\0${login.username}\0${login.password}` : '');
    await ask(
      Sasl.outcome,
      protocolHeader(3),
      frame(Sasl.init, symbol(login ? 'PLAIN' : 'EXTERNAL'), response),
    );
    await ask(
      Code.open,
      protocolHeader(0),
      frame(Code.open, string('nestjs-warren'), string(`vhost:${vhost}`)),
    );
    for (const queue of queues) {
      const source = described(Code.source, string(`/queues/${encodeURIComponent(queue)}`));
      const receiver = frame(
        Code.attach,
        string(queue),
        ZERO,
        TRUE,
        NULL,
        NULL,
        source,
        described(Code.target),
      );
      await ask(Code.attach, frame(Code.begin, NULL, ZERO, ZERO, ZERO), receiver);
      await ask(Code.end, frame(Code.end));
    }
    await ask(Code.close, frame(Code.close));
  } finally {
    unsubscribe();
    socket.destroy();
  }
}
