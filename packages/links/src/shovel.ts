import { nameOf, Queue, valuesAmong, type Exchange, type ManagementAccess } from 'nestjs-warren';
import { z } from 'zod';
import { CHECK_THE_FAR_SIDE, describeState, listLinks } from './link-state.js';
import { ManagedValue } from './managed-value.js';
import { linkShape, parseLinkOptions, valueOrName, type LinkOptions } from './options.js';
import { localUri, uris, type Uris } from './uri.js';

/** The options of a `Shovel`. An end with no `uri` is in this app's vhost. */
export interface ShovelOptions extends LinkOptions {
  /** Always a queue, which holds the messages while the shovel is down. */
  source: { uri?: Uris; queue: string | Queue };
  /** With no `key`, each message keeps its own. */
  destination: { uri?: Uris } & (
    | { queue: string | Queue; exchange?: never; key?: never }
    | { exchange: string | Exchange; key?: string; queue?: never }
  );
}

// A `uri` that is there but undefined is an unset variable, and must not come to mean this broker.
const uri = uris.exactOptional();
const queue = valueOrName<Queue>('queue');

const schema = z
  .strictObject({
    ...linkShape,
    source: z.strictObject({
      uri,
      queue,
      exchange: z
        .never('would lose messages while the shovel is down; bind a queue to it and give that')
        .optional(),
    }),
    destination: z
      .strictObject({
        uri,
        queue: queue.optional(),
        exchange: valueOrName<Exchange>('exchange').optional(),
        key: z.string().optional(),
      })
      .refine(
        (it) => (it.queue ? !it.exchange && it.key === undefined : it.exchange),
        'expected either a queue, or an exchange and perhaps a key',
      ),
  })
  .refine(
    ({ source: from, destination: to }) =>
      !from.queue ||
      !to.queue ||
      nameOf(from.queue) !== nameOf(to.queue) ||
      String(from.uri) !== String(to.uri),
    'It would move messages from a queue into the same queue: give one end a uri',
  );

interface ListedShovel {
  name: string;
  state: string;
  reason?: unknown;
  blocked_status?: string;
}

/** Moves the messages of a queue to a queue or an exchange, on this broker or another. */
export class Shovel extends ManagedValue {
  constructor(name: string, options: ShovelOptions) {
    const { source, destination, ...link } = parseLinkOptions('shovel', name, schema, options);
    const valueIn = (vhost: string, argumentsOf: (queue: string | Queue) => object): object => ({
      'src-protocol': 'amqp091',
      'src-uri': source.uri ?? [localUri(vhost)],
      'src-queue': nameOf(source.queue),
      'src-queue-args': argumentsOf(source.queue),
      'src-prefetch-count': link.prefetch,
      'dest-protocol': 'amqp091',
      'dest-uri': destination.uri ?? [localUri(vhost)],
      'dest-queue': destination.queue && nameOf(destination.queue),
      'dest-queue-args': destination.queue && argumentsOf(destination.queue),
      'dest-exchange': destination.exchange && nameOf(destination.exchange),
      'dest-exchange-key': destination.key,
      'ack-mode': link.ackMode,
      'reconnect-delay': link.reconnectDelaySeconds,
    });
    super(
      'shovel',
      name,
      (vhost) => ({
        path: ['parameters', 'shovel', vhost, name],
        body: { value: valueIn(vhost, allArguments) },
        // RabbitMQ 3 lets a shovel name none of the arguments that only quorum queues have.
        fallback: {
          when: /Unrecognised terms .* in (src|dest)-queue-args/,
          body: { value: valueIn(vhost, typeAlone) },
        },
      }),
      [source, destination].flatMap((end: typeof destination) =>
        end.uri ? [] : valuesAmong(end.queue, end.exchange),
      ),
    );
  }

  override async inspect(management: ManagementAccess): Promise<string | undefined> {
    const shovel = (await listLinks<ListedShovel>(management, 'shovel')).find(
      ({ name }) => name === this.name,
    );
    if (!shovel) return `it is not running. ${CHECK_THE_FAR_SIDE}`;
    const { state, reason, blocked_status: blocking } = shovel;
    if (state === 'blocked' || blocking === 'blocked')
      return 'its destination is blocking it, for lack of memory or disk.';
    if (state === 'running' || state === 'flow') return undefined;
    return `it has the state ${describeState(state, reason)}. ${CHECK_THE_FAR_SIDE}`;
  }
}

/** The shovel creates a queue that is missing. Left to itself it would make one that the queue's owner cannot declare. */
function allArguments(queue: string | Queue): Queue['arguments'] {
  return (typeof queue === 'string' ? new Queue(queue) : queue).arguments;
}

function typeAlone(queue: string | Queue): Queue['arguments'] {
  return { 'x-queue-type': allArguments(queue)['x-queue-type'] };
}
