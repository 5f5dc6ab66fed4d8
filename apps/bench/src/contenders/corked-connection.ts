import type { Socket } from 'node:net';
import { connect, type ChannelModel } from 'amqplib';

/** amqplib with Nagle's algorithm off, and with all frames of a turn in one system call. */
export async function corkedConnection(url: string): Promise<ChannelModel> {
  const model = await connect(url, { noDelay: true });
  const { stream } = model.connection as unknown as { stream: Socket };
  const writeFrame = stream.write.bind(stream);
  stream.write = (frame: Uint8Array): boolean => {
    if (!stream.writableCorked) {
      stream.cork();
      process.nextTick(() => stream.uncork());
    }
    return writeFrame(frame);
  };
  return model;
}
