import { Header, readHistory, type AddressedMessage } from 'nestjs-warren';
import { HelperName, parseHelperName } from '../../../rabbitmq/src/internal.js';
import { isHelper } from '../broker/helper-queues.js';
import type { Reader, TestMessage } from './reader.js';

/** A message that was given up. `exchange` and `routingKey` are where it was first sent. */
export interface ParkedMessage<Payload = unknown> extends TestMessage<Payload> {
  /** The queue that holds it, or held it until a listener took it. */
  queue: string;
  failedIn: string;
  /** The listener's error, or the broker's reason: `rejected`, `expired`, `maxlen` or `delivery_limit`. */
  error: string;
  /** The attempts that failed, if a listener parked it. */
  attempts?: number;
}

/** Chooses among sent messages. */
export interface SentFilter {
  exchange?: string;
  routingKey?: string;
}

/** Whether a listener made it, to retry or to park a delivery. */
export function isFailedCopy({ properties: { headers } }: AddressedMessage): boolean {
  return headers?.[Header.queue] !== undefined && headers[Header.retryCount] !== undefined;
}

/** Whether `DeadLetterService` sent it only in order to read a dead-letter queue. */
const isBrowsingCopy = ({ properties: { headers } }: AddressedMessage, queues: string[]): boolean =>
  headers?.[Header.run] !== undefined && queues.every((it) => parseHelperName(it)?.kind === 'parking');

const FAILURE = [Header.queue, Header.parkedAt, Header.originalRoutingKey, Header.exceptionMessage];

const failureOf = ({ properties: { headers = {} } }: AddressedMessage): string =>
  JSON.stringify(FAILURE.map((name) => headers[name]));

/** What has passed through one broker. Messages are read only when a test asks for them. */
export class Journal {
  private sends: AddressedMessage[] = [];
  private failures: { message: AddressedMessage; queue: string }[] = [];
  /** The queues that parked copies went to, by what their headers say of the failure. */
  private readonly places = new Map<string, string[]>();

  /** `isHandling` says whether somebody holds a delivery from a queue. */
  constructor(
    private readonly read: Reader,
    private readonly isHandling: (queue: string) => boolean,
  ) {}

  /** Notes a publish that succeeded, and that `queues` took. */
  notePublished(message: AddressedMessage, queues: string[]): void {
    const isDueRetry =
      isFailedCopy(message) && message.exchange === HelperName.retryExchange(queues[0] ?? '');
    if (isDueRetry || (queues.length > 0 && queues.every(isHelper))) return;
    if (this.isParking(message, queues)) {
      this.places.set(failureOf(message), queues);
      this.noteParked(message, queues);
    } else if (!isBrowsingCopy(message, queues)) this.sends.push(message);
  }

  /** An app that sends a dead letter on keeps its headers, and may do so before the delivery that failed is acked. */
  private isParking(message: AddressedMessage, queues: string[]): boolean {
    const { headers = {} } = message.properties;
    if (!(Header.parkedAt in headers) || !this.isHandling(headers[Header.queue] as string)) return false;
    return !this.places.get(failureOf(message))?.some((it) => !queues.includes(it) && this.isHandling(it));
  }

  noteParked(message: AddressedMessage, queues: string[]): void {
    for (const queue of queues) this.failures.push({ message, queue });
  }

  sent({ exchange, routingKey }: SentFilter): TestMessage[] {
    return this.sends
      .filter(
        (it) => it.exchange === (exchange ?? it.exchange) && it.routingKey === (routingKey ?? it.routingKey),
      )
      .flatMap(this.read);
  }

  parked(name: string | undefined): ParkedMessage[] {
    return this.failures.flatMap(({ message, queue }) => {
      const { exchange, routingKey, failedIn = queue, error = '' } = readHistory(message, queue);
      if (name !== undefined && name !== queue && name !== failedIn) return [];
      const { headers = {} } = message.properties;
      const attempts = Header.death in headers ? undefined : (headers[Header.retryCount] as number);
      return this.read(message).map((it) => ({
        ...it,
        exchange,
        routingKey,
        queue,
        failedIn,
        error,
        attempts,
      }));
    });
  }

  clear(): void {
    this.sends = [];
    this.failures = [];
    this.places.clear();
  }
}
