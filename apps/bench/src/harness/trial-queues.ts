import { randomUUID } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import type { ConfirmChannel, Options } from 'amqplib';
import { Queue } from 'nestjs-warren';
import { until } from '#servers';
import { inboxOptions } from '../work/inbox-options.js';
import { headersOf, orderMaker } from '../work/orders.js';
import { joinPack, PACK_HEADERS } from '../work/spring-pack.js';
import { INBOX, OUTBOX, PARKED, type LoadName, type Trial } from '../work/work.js';

/** The queue that holds all of a load's messages before it starts, and the one that holds them, or a `share` of them, after it. */
const ROUTES: Record<LoadName, { from?: string; to?: string; share?: number }> = {
  consume: { from: INBOX },
  ordered: { from: INBOX },
  partitioned: { from: INBOX },
  failing: { from: INBOX },
  poll: { from: INBOX },
  relay: { from: INBOX, to: OUTBOX },
  replay: { from: PARKED, to: INBOX },
  'filtered-replay': { from: PARKED, to: INBOX, share: 0.5 },
  move: { from: INBOX, to: OUTBOX },
  send: { to: OUTBOX },
  burst: { to: OUTBOX },
  request: {},
  flow: {},
  heap: {},
  boot: {},
  idempotent: { from: INBOX },
  drain: { to: OUTBOX },
  path: { to: OUTBOX },
  latency: {},
  write: {},
  idle: {},
};

const UNCONFIRMED = { messages: 2000, bytes: 2 ** 24 };
const COUNT_TIMEOUT = 10_000;

const payloadsPerMessage = ({ encoding, group }: Trial): number => (encoding === 'packed' ? group : 1);
const messagesOf = (trial: Trial): number => (trial.warmUp + trial.count) / payloadsPerMessage(trial);

/** The inbox, and any other queue on the load's way. */
function queuesOf(trial: Trial): Queue[] {
  const { from = INBOX, to = INBOX } = ROUTES[trial.load];
  return [...new Set([INBOX, from, to])].map((name) => new Queue(name, inboxOptions(trial)));
}

/** Declares the queues and fills the backlog. The parent does this, so that it leaves no trace in the worker. */
export async function prepareQueues(channel: ConfirmChannel, trial: Trial): Promise<void> {
  for (const queue of queuesOf(trial)) await channel.assertQueue(queue.name, { arguments: queue.arguments });
  const { from, share } = ROUTES[trial.load];
  if (!from) return;

  const body = bodyMaker(trial);
  const properties = propertiesOf(trial);
  const idPrefix = randomUUID().slice(0, -7);
  const total = messagesOf(trial);
  const confirmed = (index: number): Promise<void> =>
    new Promise((resolve, reject) => {
      const options = {
        ...properties,
        ...(share && { headers: { ...(properties.headers as object), parity: index % 2 } }),
        messageId: idPrefix + String(index).padStart(7, '0'),
      };
      channel.sendToQueue(from, body(index), options, (error) =>
        error ? reject(error as Error) : resolve(),
      );
    });
  let next = 0;
  const sender = async (): Promise<void> => {
    while (next < total) await confirmed(next++);
  };
  const length = Math.min(UNCONFIRMED.messages, Math.ceil(UNCONFIRMED.bytes / body(0).length));
  await Promise.all(Array.from({ length }, sender));
}

/** Throws unless the broker holds exactly what the run should have left. */
export async function checkQueues(channel: ConfirmChannel, trial: Trial): Promise<void> {
  const { from, to, share = 1 } = ROUTES[trial.load];
  const arrived = Math.ceil(messagesOf(trial) * share);
  for (const { name } of queuesOf(trial)) {
    const expected = name === to ? arrived : name === from ? messagesOf(trial) - arrived : 0;
    let found: number | undefined;
    const settled = async (): Promise<boolean> => {
      const { messageCount, consumerCount } = await channel.checkQueue(name);
      found = messageCount;
      // While a consumer is there, what it has not acked is not counted.
      return consumerCount === 0 && messageCount === expected;
    };
    await until(settled, { timeout: COUNT_TIMEOUT }).catch(() => {
      throw new Error(`The queue "${name}" holds ${found} messages, and should hold ${expected}.`);
    });
  }
}

function bodyMaker({ body, encoding, group, contender }: Trial): (index: number) => Buffer {
  const order = orderMaker(body);
  return (index) => {
    if (encoding === 'packed')
      return joinPack(Array.from({ length: group }, (_, i) => order(index * group + i)));
    const payload = contender === 'nest-tuned' ? { pattern: INBOX, data: order(index) } : order(index);
    const json = Buffer.from(JSON.stringify(payload));
    return encoding === 'gzip' ? gzipSync(json, { level: 1 }) : json;
  };
}

function propertiesOf({ body, encoding, load }: Trial): Options.Publish {
  return {
    persistent: true,
    contentType: 'application/json',
    contentEncoding: encoding === 'gzip' ? encoding : undefined,
    headers: {
      ...headersOf(body),
      ...(encoding === 'packed' && PACK_HEADERS),
      ...(ROUTES[load].from === PARKED && {
        'x-warren-queue': INBOX,
        'x-original-exchange': '',
        'x-original-routingKey': INBOX,
        'x-exception-message': 'The database was away.',
        'retry-count': 2,
      }),
    },
  };
}
