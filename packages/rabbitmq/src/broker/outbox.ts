import type { RabbitError } from '../support/errors.js';

/** A message as an outbox keeps it. */
export interface OutboxMessage {
  exchange: string;
  routingKey: string;
  mandatory: boolean;
  /** All properties and headers, in AMQP's own encoding. */
  properties: Buffer;
  body: Buffer;
}

/** A message that has passed all checks, and how it is to be relayed. */
export interface OutboxEntry extends OutboxMessage {
  messageId: string;
  /** At most 255 bytes. Like the exchange and the routing key, it has no NUL. */
  orderingKey?: string;
  /** 0 for none. */
  delay: number;
}

/** The broker, as an outbox's relay sees it. */
export interface OutboxBroker {
  /** The same for all instances of a service: the vhost and the connection's name. */
  readonly identity: string;
  /** False while the broker is away or blocking, or the app has `autoStartup: false` and has not begun to work. */
  readonly canPublish: boolean;
  /** Resolves once the broker has answered or the send is given up: with nothing, or with why it failed. */
  publish(message: OutboxMessage): Promise<RabbitError | undefined>;
}

/** What waits in an outbox. */
export interface OutboxStatus {
  /** For how long the oldest due message has waited, in milliseconds. 0 if none is due. */
  oldestAge: number;
  /** The messages that the broker has refused, and that will be tried again. */
  refused: number;
  /** One line for each thing that needs a person. */
  problems: string[];
}

/** A message that the broker has refused, and that the relay keeps trying. */
export interface RefusedMessage {
  messageId: string;
  exchange: string;
  routingKey: string;
  orderingKey?: string;
  attempts: number;
  /** The latest refusal, which begins with its code, such as `UNROUTABLE`. */
  error: string;
  /** When it was written or, with a delay, became due. */
  queuedAt: Date;
  nextAttemptAt: Date;
  body: Buffer;
}

/** Keeps messages in the caller's transaction, and publishes them after its commit. */
export interface Outbox {
  /** Starts the relay when the application boots. The broker may not be there yet. */
  start(broker: OutboxBroker): Promise<void>;
  /**
   * Writes the entries, in order. Rejects if `transaction` is not an open transaction. The parts of a list, of which
   * the first may be empty, have the same `list`. A part rejects if the handle is by then in another transaction.
   */
  add(entries: readonly OutboxEntry[], transaction: unknown, list?: object): Promise<void>;
  /** Asked by health and metrics. */
  status?(): Promise<OutboxStatus>;
  /** Stops the relay, while the application's providers are still open. `add` may still be called. */
  stop?(): Promise<void>;
  /** Called last, to close what the outbox itself opened. */
  close?(): Promise<void>;
}
