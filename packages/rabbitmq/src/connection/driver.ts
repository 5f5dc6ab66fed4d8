import type { Address, AddressedMessage, ReceivedMessage } from '../message/message.js';
import type { RabbitError } from '../support/errors.js';
import type { Clock } from '../support/time.js';
import type { Binding } from '../topology/binding.js';
import type { ManagedDeclarable } from '../topology/declarable.js';
import type { Exchange } from '../topology/exchange.js';
import type { Queue } from '../topology/queue.js';
import type { ConnectionSettings } from './settings.js';

/** All that this package asks of a broker. It is the provider that the test kit overrides. */
export interface RabbitDriver {
  readonly clock: Clock;
  /** Changes a module's options before they are checked, for a driver that stands in for what they name. */
  adaptOptions?<Options extends { urls: unknown; idempotencyStore?: unknown }>(options: Options): Options;
  /** Takes the place of the management API, for a driver that must open no socket. */
  declareManaged?(declarable: ManagedDeclarable): void;
  /** Opens a connection that restores itself until it is closed. */
  connect(settings: ConnectionSettings, observer: DriverObserver): DriverConnection;
}

/** The injection token of the `RabbitDriver`. */
export const RABBIT_DRIVER = 'nestjs-warren:driver';

/** What a driver reports about a connection. */
export interface DriverObserver {
  connected(node: string, user?: string): void;
  /** Its channels have been closed already. */
  disconnected(cause: Error): void;
  /** No node could be reached. `permanent` says that waiting will not help, as with a wrong password. */
  failed(error: RabbitError, permanent: boolean): void;
  /** With the broker's reason, or with none when it stops blocking. */
  blocked(reason: string | undefined): void;
}

/** A driver's connection. */
export interface DriverConnection {
  /** The version that the broker states, while there is a connection. */
  readonly serverVersion?: string;
  /** `repliesOnly` says that no queue stores the channel's messages, so a confirm need only say that they were read. */
  openChannel(mode: 'plain' | 'confirm', repliesOnly?: boolean): Promise<DriverChannel>;
  /** Counts as a use of each queue, and takes none of its messages. A refusal has a reply code. */
  touchQueues?(queues: readonly string[]): Promise<void>;
  /** Drops the connection, so that it is restored. */
  restart?(cause: Error): void;
  /** Never hangs and never rejects. */
  close(): Promise<void>;
}

/** The depth and the consumers of a queue. */
export interface QueueInfo {
  name: string;
  /** Messages that wait; those that a consumer holds are not counted. */
  messageCount: number;
  consumerCount: number;
}

/** A driver's channel. When the broker refuses a call, the error's `code` is AMQP's reply code, and the channel closes. */
export interface DriverChannel {
  readonly closed: boolean;
  /** The client library's own channel. */
  readonly raw: unknown;
  /** While its messages wait for the socket, the bytes that have left that socket. It tells a slow link from a silent one. */
  readonly bytesSent?: number;
  /** Whether it was refused over a login that is being replaced. What it was asked may be asked again then. */
  readonly staleLogin?: boolean;
  /** `refusal` is set if the broker closed it over something that was sent. Returns the function that stops listening. */
  onClose(listener: (refusal?: Error) => void): () => void;
  /** Sends what was queued first. Never rejects. */
  close(): Promise<void>;
  /** Resolves once the broker has read all that was sent on this channel before. Not for a consumer's channel. */
  roundTrip(): Promise<void>;

  declareQueue(name: string, definition: Queue): Promise<QueueInfo>;
  declareExchange(exchange: Exchange): Promise<void>;
  bind(binding: Binding): Promise<void>;
  unbind(binding: Binding): Promise<void>;
  checkQueue(name: string): Promise<QueueInfo>;
  /** Refuses as a publish would, and delivers nothing. The channel is good for nothing else afterwards. */
  checkAddress(address: Address): Promise<void>;
  purgeQueue(name: string): Promise<number>;
  /** Only a classic queue can be deleted `ifIdle`, which means with no waiting message and no consumer. */
  deleteQueue(name: string, ifIdle?: boolean): Promise<number>;
  deleteExchange(name: string, ifUnused?: boolean): Promise<void>;

  /** `confirmed` gets an error for a nack, and may also get one after the channel has closed. */
  publish(message: AddressedMessage, mandatory: boolean, confirmed?: (error: unknown) => void): void;
  /** A return comes before the confirm of the same message. */
  onReturn(listener: (message: AddressedMessage, replyCode: number, replyText: string) => void): void;

  /** A channel has one consumer at a time. `receive` gets nothing when the broker cancels it. */
  consume(
    queue: string,
    options: {
      prefetch?: number;
      noAck?: boolean;
      exclusive?: boolean;
      priority?: number;
      consumerTag?: string;
    },
    receive: (message: ReceivedMessage | undefined) => void,
  ): Promise<void>;
  cancel(): Promise<void>;
  get(queue: string): Promise<ReceivedMessage | undefined>;
  /** These two do nothing on a closed channel. */
  ack(deliveryTag: number, multiple: boolean): void;
  reject(deliveryTag: number, requeue: boolean): void;
}

export const ReplyCode = { accessRefused: 403, notFound: 404, locked: 405, preconditionFailed: 406 } as const;

/** AMQP's reply code, if the broker sent `error`. */
export function replyCodeOf(error: unknown): number | undefined {
  const code = (error as { code?: unknown } | undefined)?.code;
  return typeof code === 'number' ? code : undefined;
}

/** Whether a consumer was refused because the queue has an exclusive one. A missing permission has the same code. */
export const isInExclusiveUse = (error: unknown): boolean =>
  replyCodeOf(error) === ReplyCode.accessRefused && (error as Error).message.includes('exclusive use');

/** The broker's own words, without what amqplib puts around them. */
export function replyTextOf(error: Error): string {
  return /with message "(.*)"$/s.exec(error.message)?.[1] ?? error.message;
}
