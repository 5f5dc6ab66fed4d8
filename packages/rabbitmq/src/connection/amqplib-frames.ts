import type { PassThrough } from 'node:stream';
import type { ChannelModel, ConfirmChannel } from 'amqplib';
import {
  withHeaders,
  addressed,
  type AddressedMessage,
  type MessageHeaders,
  type MessageProperties,
} from '../message/message.js';
import { rememberAsTheyCame } from '../message/wire.js';
import { hasHeadersToKeep, mayBeMisread, readProperties } from './codec/reader.js';
import { Frame, PAYLOAD_START } from './codec/types.js';
import { writePublish } from './codec/writer.js';

interface PrivateConnection {
  frameMax: number;
  sentSinceLastCheck: boolean;
  unparsed: { bytes: Buffer };
  channels: { buffer: PassThrough }[];
  recvFrame(): { fields: MessageProperties } | false;
  sendMessage(channel: number, method: number, fields: PublishFields, ...rest: unknown[]): boolean;
  sendContent(channel: number, body: Buffer): boolean;
}

interface PublishFields {
  mandatory: boolean;
  /** It inherits them. */
  headers: MessageHeaders;
}

/** A header frame's payload starts with a class, a weight and the body's size. */
const PROPERTIES_START = 19;

/** The one place that touches amqplib's frames, which its API does not promise. It puts our codec to use. */
export class AmqplibFrames {
  private readonly connection: PrivateConnection;
  private publishing?: AddressedMessage = undefined;

  constructor(model: ChannelModel) {
    this.connection = model.connection as unknown as PrivateConnection;
    this.encodeOwnMessages();
    this.keepHeaderFrames();
  }

  /** Goes through amqplib's `publish`, which counts confirms and which tracing agents wrap. They read the two ids. */
  publish(
    channel: ConfirmChannel,
    message: AddressedMessage,
    mandatory: boolean,
    confirmed?: (error: unknown) => void,
  ): void {
    const { messageId, correlationId } = message.properties;
    this.publishing = message;
    try {
      channel.publish(
        message.exchange,
        message.routingKey,
        message.body,
        { mandatory, messageId, correlationId },
        confirmed,
      );
    } finally {
      this.publishing = undefined;
    }
  }

  private encodeOwnMessages(): void {
    const { connection } = this;
    const sendOther = connection.sendMessage.bind(connection);
    connection.sendMessage = (channel, method, fields, ...rest): boolean => {
      const message = this.publishing;
      if (!message) return sendOther(channel, method, fields, ...rest);
      const { body } = message;
      const inOneFrame = body.length > 0 && PAYLOAD_START + body.length < connection.frameMax;
      const frames = writePublish(
        channel,
        withAgentHeaders(message, fields.headers),
        fields.mandatory,
        inOneFrame,
        connection.frameMax,
      );
      connection.sentSinceLastCheck = true;
      const hasRoom = (connection.channels[channel] as { buffer: PassThrough }).buffer.write(frames);
      return inOneFrame ? hasRoom : connection.sendContent(channel, body);
    };
  }

  /** Keeps a message's header frame if its copies need it, and mends what amqplib has misread in it. */
  private keepHeaderFrames(): void {
    const { connection } = this;
    const receive = connection.recvFrame.bind(connection);
    connection.recvFrame = (): ReturnType<typeof receive> => {
      const { bytes } = connection.unparsed;
      const frame = receive();
      if (!frame || bytes[0] !== Frame.header) return frame;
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
}

/** Adds the headers that a tracing agent has given to amqplib's `publish`. */
function withAgentHeaders(message: AddressedMessage, given: MessageHeaders): AddressedMessage {
  for (const name in given) message = addressed(message, withHeaders(message, { [name]: given[name] }));
  return message;
}
