import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Server, type Socket } from 'node:net';
import { afterEach, beforeEach, describe, expect, it } from '@jest/globals';
import { startProxy, until, type FaultProxy } from '#servers';

describe('startProxy', () => {
  let echo: Server;
  let proxy: FaultProxy;
  let heard: string;

  const dial = (port = Number(new URL(proxy.url).port)) => connect(port, '127.0.0.1').on('error', () => {});
  const closed = (socket: Socket) => new Promise((resolve) => socket.resume().once('close', resolve));
  async function say(socket: Socket, text: string): Promise<string> {
    socket.write(text);
    return String(await once(socket, 'data'));
  }

  beforeEach(async () => {
    heard = '';
    echo = createServer((socket) => {
      socket.on('error', () => {}).on('data', (data) => (heard += String(data)));
      socket.pipe(socket);
    });
    await once(echo.listen(0, '127.0.0.1'), 'listening');
    proxy = await startProxy(`amqp://ann:secret@127.0.0.1:${(echo.address() as AddressInfo).port}/shop`);
  });

  afterEach(async () => {
    await proxy.stop();
    await once(echo.close(), 'close');
  });

  it('keeps the credentials and the vhost of the target', () => {
    expect(proxy.url).toMatch(/^amqp:\/\/ann:secret@127\.0\.0\.1:\d+\/shop$/);
  });

  it('cuts current connections and takes new ones', async () => {
    const socket = dial();
    await say(socket, 'a');
    expect(proxy.connections).toBe(1);

    proxy.cut();

    await closed(socket);
    expect(proxy.connections).toBe(0);
    expect(await say(dial(), 'b')).toBe('b');
  });

  it('holds back the bytes of current and new connections until it resumes', async () => {
    const current = dial();
    await say(current, 'a');

    proxy.stall();
    const answers = Promise.all([say(current, 'b'), say(dial(), 'c')]);
    await until(() => proxy.connections === 2);
    const direct = dial((echo.address() as AddressInfo).port);
    await say(direct, 'd');
    direct.destroy();
    expect(heard).toBe('ad');

    proxy.resume();
    expect(await answers).toEqual(['b', 'c']);
  });

  it('refuses connections until it accepts again', async () => {
    proxy.refuse();
    await closed(dial());
    proxy.accept();
    expect(await say(dial(), 'a')).toBe('a');
  });
});
