import { Header, type AddressedMessage, type Queue } from 'nestjs-warren';

export type DeathReason = 'rejected' | 'expired' | 'maxlen' | 'delivery_limit';

interface Death {
  count: number;
  reason: DeathReason;
  queue: string;
  time: { '!': 'timestamp'; value: number };
  exchange: string;
  'routing-keys': string[];
  'original-expiration'?: number | string;
}

/** A message inside the broker. It is never changed, so queues share it. */
export interface Stored extends AddressedMessage {
  /** The routing key, then those of the CC and BCC headers. */
  keys: readonly string[];
  /** Newest first. As on RabbitMQ 4, an `x-death` header that a client sends is no part of it. */
  deaths: readonly Death[];
}

export function store(message: AddressedMessage): Stored {
  const { BCC, ...headers } = message.properties.headers ?? {};
  const keys = [message.routingKey, headers.CC, BCC].flat().filter((key) => typeof key === 'string');
  return { ...message, properties: { ...message.properties, headers }, keys, deaths: [] };
}

/** The message as it leaves `queue` for the dead-letter exchange. */
export function deadLetter(
  message: Stored,
  queue: string,
  { deadLetterExchange = '', deadLetterRoutingKey: key }: Queue,
  reason: DeathReason,
  now: number,
): Stored {
  const { exchange, routingKey, deaths } = message;
  const { expiration, headers = {}, ...properties } = message.properties;
  const earlier = deaths.find((it) => it.queue === queue && it.reason === reason);
  const death: Death = earlier
    ? { ...earlier, count: earlier.count + 1 }
    : {
        count: 1,
        reason,
        queue,
        time: { '!': 'timestamp', value: Math.floor(now / 1000) },
        exchange,
        'routing-keys': [routingKey, ...((headers.CC ?? []) as string[])],
        'original-expiration': expiration,
      };
  const history = [death, ...deaths.filter((it) => it !== earlier)];
  const summary = (which: string): object => ({
    [`x-${which}-death-queue`]: queue,
    [`x-${which}-death-reason`]: reason,
    [`x-${which}-death-exchange`]: exchange,
  });
  return {
    exchange: deadLetterExchange,
    routingKey: key ?? routingKey,
    keys: key === undefined ? message.keys : [key],
    deaths: history,
    body: message.body,
    properties: {
      ...properties,
      headers: {
        ...headers,
        ...(key !== undefined && { CC: undefined }),
        ...(deaths.length === 0 && summary('first')),
        ...summary('last'),
        [Header.death]: history,
      },
    },
  };
}

/** The broker keeps a dead letter out of a queue that has dead-lettered it, unless a consumer has rejected it since. */
export function wouldCycle({ deaths }: Stored, queue: string): boolean {
  const cycle = deaths.slice(0, deaths.findIndex((it) => it.queue === queue) + 1);
  return cycle.length > 0 && cycle.every(({ reason }) => reason !== 'rejected');
}
