import { expect, it, jest } from '@jest/globals';
import { connect } from 'amqplib';
import { AmqplibSocket } from '../src/connection/amqplib-socket.js';
import { useHarness } from './support/harness.js';
import { numbers } from './support/values.js';

const h = useHarness();

it("finds amqplib's socket, and writes a turn's frames in one call", async () => {
  const model = await connect(h.url, { noDelay: true });
  h.defer(() => model.close());
  const socket = new AmqplibSocket(model);
  const channel = await model.createChannel();
  const { stream } = model.connection as any;
  const [single, joined] = [jest.spyOn(stream, '_write'), jest.spyOn(stream, '_writev')];

  for (const n of numbers(50)) channel.publish('', 'nowhere', Buffer.from([n]));
  await socket.flushed();

  expect([single.mock.calls.length, joined.mock.calls.map(([chunks]: any) => chunks.length)]).toEqual([
    0,
    [50],
  ]);
});
