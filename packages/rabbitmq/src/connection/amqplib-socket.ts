import { once } from 'node:events';
import type { Socket } from 'node:net';
import type { PassThrough } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Channel, ChannelModel } from 'amqplib';

interface PrivateConnection {
  stream: Socket;
  channels: { buffer: PassThrough }[];
}

/** The one place that touches amqplib's socket, which its API does not promise. */
export class AmqplibSocket {
  private readonly connection: PrivateConnection;
  private readonly socket: Socket;

  constructor(model: ChannelModel) {
    this.connection = model.connection as unknown as PrivateConnection;
    this.socket = this.connection.stream;
    this.joinWrites();
  }

  /** How many bytes the socket has passed on, if frames of `channel` are waiting for it. */
  bytesSentAheadOf(channel: Channel): number | undefined {
    const waiting =
      this.connection.channels[(channel as unknown as { ch: number }).ch]?.buffer.readableLength;
    return waiting ? this.socket.bytesWritten - this.socket.writableLength : undefined;
  }

  /** Resolves once amqplib has handed every queued frame to the socket. */
  async flushed(): Promise<void> {
    // amqplib learns of a frame in one turn and writes it in the next.
    await nextTurn();
    await nextTurn();
    while (this.socket.writableNeedDrain) await once(this.socket, 'drain');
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
