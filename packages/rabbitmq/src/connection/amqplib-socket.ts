import { once } from 'node:events';
import type { Socket } from 'node:net';
import type { PassThrough } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Channel, ChannelModel } from 'amqplib';
import type { AddressedMessage, MessageProperties } from '../message/message.js';
import { rememberAsTheyCame } from '../message/wire.js';
import { mayBeMisread, hasHeadersToKeep, readProperties, writeProperties } from './properties-codec.js';

interface PrivateConnection {
  stream: Socket;
  unparsed: { bytes: Buffer };
  channels: { buffer: PassThrough }[];
  recvFrame(): { size?: number; fields: MessageProperties } | false;
  sendMethod(channel: number, method: number, fields: object): void;
  sendContent(channel: number, body: Buffer): void;
}

interface PrivateChannel {
  ch: number;
  pushConfirmCallback(confirmed: unknown): void;
}

const BASIC_CLASS = 60;
const BASIC_PUBLISH = (BASIC_CLASS << 16) + 40;
const HEADER_FRAME = 2;
const FRAME_END = 0xce;
/** A frame starts with its type, its channel and its size. */
const PAYLOAD_START = 7;
/** A header frame goes on with a class, a weight and the body's size. */
const PROPERTIES_START = 19;

/** The one place that touches amqplib's socket and frames, which its API does not promise. */
export class AmqplibSocket {
  private readonly connection: PrivateConnection;
  private readonly socket: Socket;

  constructor(model: ChannelModel) {
    this.connection = model.connection as unknown as PrivateConnection;
    this.socket = this.connection.stream;
    this.joinWrites();
    this.keepHeaderFrames();
  }

  /** As amqplib's `publish` on an open channel, for properties that amqplib cannot write. */
  publishExactly(
    channel: Channel,
    { exchange, routingKey, body, properties }: AddressedMessage,
    mandatory: boolean,
    confirmed?: (error: unknown) => void,
  ): void {
    const own = channel as unknown as PrivateChannel;
    const frame = Buffer.concat([
      Buffer.alloc(PROPERTIES_START),
      writeProperties(properties),
      Buffer.of(FRAME_END),
    ]);
    frame.writeUInt8(HEADER_FRAME);
    frame.writeUInt16BE(own.ch, 1);
    frame.writeUInt32BE(frame.length - PAYLOAD_START - 1, 3);
    frame.writeUInt16BE(BASIC_CLASS, PAYLOAD_START);
    frame.writeBigUInt64BE(BigInt(body.length), PROPERTIES_START - 8);
    this.connection.sendMethod(own.ch, BASIC_PUBLISH, { exchange, routingKey, mandatory });
    this.connection.channels[own.ch]?.buffer.write(frame);
    this.connection.sendContent(own.ch, body);
    if ('waitForConfirms' in channel) own.pushConfirmCallback(confirmed);
  }

  /** How many bytes the socket has passed on, if frames of `channel` are waiting for it. */
  bytesSentAheadOf(channel: Channel): number | undefined {
    const waiting =
      this.connection.channels[(channel as unknown as PrivateChannel).ch]?.buffer.readableLength;
    return waiting ? this.socket.bytesWritten - this.socket.writableLength : undefined;
  }

  /** Resolves once amqplib has handed every queued frame to the socket. */
  async flushed(): Promise<void> {
    // amqplib learns of a frame in one turn and writes it in the next.
    await nextTurn();
    await nextTurn();
    while (this.socket.writableNeedDrain) await once(this.socket, 'drain');
  }

  /** Keeps a message's header frame if its copies need it, and mends what amqplib has misread in it. */
  private keepHeaderFrames(): void {
    const { connection } = this;
    const receive = connection.recvFrame.bind(connection);
    connection.recvFrame = (): ReturnType<typeof receive> => {
      const { bytes } = connection.unparsed;
      const frame = receive();
      if (!frame || bytes[0] !== HEADER_FRAME) return frame;
      // With only a part of a frame at hand, amqplib has read on and called this again.
      const whole = bytes.length > PROPERTIES_START && bytes.length > PAYLOAD_START + bytes.readUInt32BE(3);
      if (!whole) return frame;
      const decoded = frame.fields;
      const misread = mayBeMisread(decoded);
      if (!misread && !hasHeadersToKeep(decoded)) return frame;
      const read = (forCopy: boolean): MessageProperties =>
        readProperties(bytes.subarray(PROPERTIES_START), decoded, forCopy);
      if (misread) frame.fields = read(false);
      rememberAsTheyCame(frame.fields, () => read(true));
      return frame;
    };
  }

  /** amqplib writes each frame by itself. Corking until the end of the turn makes one system call of them. */
  private joinWrites(): void {
    const { socket } = this;
    const write = socket.write.bind(socket);
    const uncork = (): void => socket.uncork();
    socket.write = (chunk: Uint8Array): boolean => {
      if (socket.writableCorked === 0) {
        socket.cork();
        process.nextTick(uncork);
      }
      return write(chunk);
    };
  }
}
