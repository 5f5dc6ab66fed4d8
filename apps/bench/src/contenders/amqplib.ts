// The ceiling: no framework, and nothing that would handle a fault.
import { randomUUID } from 'node:crypto';
import type { Channel, Message, Options } from 'amqplib';
import type { Order } from '../work/orders.js';
import { joinPack, PACK_HEADERS, splitPack } from '../work/spring-pack.js';
import { INBOX } from '../work/work.js';
import type { Client, Handle, Send, Setup } from './contender.js';
import { corkedConnection } from './corked-connection.js';

const REPLY_QUEUE = 'amq.rabbitmq.reply-to';
const REQUEST_TIMEOUT = 30_000;
const PERSISTENT = { persistent: true };

const RETRY_QUEUE = `${INBOX}.wait`;
const RETRY_ARGUMENTS = {
  'x-queue-type': 'quorum',
  'x-message-ttl': 1000,
  'x-dead-letter-exchange': '',
  'x-dead-letter-routing-key': INBOX,
  'x-dead-letter-strategy': 'at-least-once',
  'x-overflow': 'reject-publish',
};

const stamped = (): Options.Publish => ({
  persistent: true,
  mandatory: true,
  contentType: 'application/json',
  messageId: randomUUID(),
  timestamp: Math.floor(Date.now() / 1000),
});

// One object for all, since amqplib is slow with headers that it has not seen before.
const deadline = { 'x-deadline': 0 };

function stampedRequest(): Options.Publish {
  const options = stamped();
  deadline['x-deadline'] = Date.now() + REQUEST_TIMEOUT;
  options.headers = deadline;
  options.expiration = REQUEST_TIMEOUT;
  options.replyTo = REPLY_QUEUE;
  options.correlationId = options.messageId;
  return options;
}

const encode = (payload: unknown): Buffer => Buffer.from(JSON.stringify(payload));
const decode = ({ content }: Message): Order => JSON.parse(content.toString()) as Order;

export async function connect(setup: Setup): Promise<Client> {
  const { url, handle, destination, window } = setup;
  const connection = await corkedConnection(url);
  const sending = await connection.createConfirmChannel();
  const listening = await connection.createChannel();
  const publish = (body: Buffer, options: Options.Publish, queue = destination): Promise<void> =>
    new Promise((resolve, reject) => {
      sending.sendToQueue(queue, body, options, (error) => (error ? reject(error as Error) : resolve()));
    });
  const send: Send = (order) => publish(encode(order), setup.stamped ? stamped() : PERSISTENT);

  const calls = new Map<string, (reply: Order) => void>();
  let lastCall = 0;
  const onReply = (reply: Message): void => {
    const id = reply.properties.correlationId as string;
    calls.get(id)?.(decode(reply));
    calls.delete(id);
  };
  await sending.consume(REPLY_QUEUE, (reply) => reply && onReply(reply), { noAck: true });

  if (handle) {
    const once = messageHandler(setup, listening, handle, send);
    const retrying = (message: Message): Promise<unknown> =>
      once(message).catch(() => publish(message.content, PERSISTENT, RETRY_QUEUE));
    const work = setup.load === 'failing' ? retrying : once;
    if (work === retrying) await listening.assertQueue(RETRY_QUEUE, { arguments: RETRY_ARGUMENTS });
    const ack = cumulativeAcks(listening);
    await listening.prefetch(window);
    await listening.consume(INBOX, (message) => void (message && work(message).then(() => ack(message))));
  }

  return {
    send,
    sendAll: (orders) => publish(joinPack(orders), { persistent: true, headers: PACK_HEADERS }),
    request: (order) =>
      new Promise((resolve) => {
        const options = setup.stamped
          ? stampedRequest()
          : { persistent: true, replyTo: REPLY_QUEUE, correlationId: String(++lastCall) };
        calls.set(options.correlationId as string, resolve);
        sending.sendToQueue(INBOX, encode(order), options);
      }),
    close: () => connection.close(),
  };
}

function messageHandler(
  { load, encoding }: Setup,
  channel: Channel,
  handle: Handle,
  send: Send,
): (message: Message) => Promise<unknown> {
  if (encoding === 'packed') {
    return ({ content }) => Promise.all(splitPack<Order>(content).map((order) => handle(order, send)));
  }
  if (load === 'request') {
    return async (message) => {
      const { replyTo, correlationId } = message.properties as { replyTo: string; correlationId: string };
      channel.sendToQueue(replyTo, encode(await handle(decode(message), send)), { correlationId });
    };
  }
  if (load !== 'ordered') return (message) => handle(decode(message), send);

  const tails = new Map<string, Promise<unknown>>();
  return (message) => {
    const order = decode(message);
    const tail = (tails.get(order.customerId) ?? Promise.resolve()).then(() => handle(order, send));
    tails.set(order.customerId, tail);
    return tail;
  };
}

/** One ack a turn, for the deliveries that have finished without a gap. */
function cumulativeAcks(channel: Channel): (message: Message) => void {
  const ahead = new Map<number, Message>();
  let nextTag = 1;
  let newest: Message | undefined;
  const flush = (): void => {
    channel.ack(newest as Message, true);
    newest = undefined;
  };
  return (message) => {
    if (message.fields.deliveryTag !== nextTag) return void ahead.set(message.fields.deliveryTag, message);
    if (!newest) setImmediate(flush);
    newest = message;
    for (let next; (next = ahead.get(++nextTag)); ahead.delete(nextTag)) newest = next;
  };
}
