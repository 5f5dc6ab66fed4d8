import { setImmediate } from 'node:timers';
import type { Broker } from '../broker/broker.js';
import { writeProperties } from '../connection/codec/writer.js';
import { assertInteger, inWireForm, MAX_TTL } from '../message/encodable.js';
import { describeAddress, type AddressedMessage } from '../message/message.js';
import type { Outbox, OutboxEntry } from '../broker/outbox.js';
import { invalidMessage, invalidOptions, isRabbitError, messageOf, RabbitError } from '../support/errors.js';
import { deferred, ignore, type Deferred } from '../support/maybe-promise.js';
import type { SendOptions } from './send-options.js';

const STATEMENT_ENTRIES = 5000;
const STATEMENT_BYTES = 4 * 2 ** 20;

interface Group {
  entries: OutboxEntry[];
  bytes: number;
  written: Deferred<unknown>;
}

/** By transaction, the writer that has messages for which it has not started a statement yet. */
const gathering = new Map<unknown, OutboxWriter>();

/** Writes the messages of one call into the caller's transaction, many to a statement. */
export class OutboxWriter {
  private readonly outbox: Outbox;
  private isList = false;
  private next?: Group;
  private writing?: Promise<void>;

  constructor(
    private readonly broker: Broker,
    private readonly options: SendOptions,
  ) {
    if (!broker.options.outbox) {
      throw invalidOptions(
        'A send with "transaction" needs an outbox. Give RabbitModule the option outbox: new PostgresOutbox(...).',
      );
    }
    this.outbox = broker.options.outbox;
    broker.startBackgroundWork();
  }

  get hasRoom(): boolean {
    return !this.next || (this.next.entries.length < STATEMENT_ENTRIES && this.next.bytes < STATEMENT_BYTES);
  }

  /** Throws what is wrong with the message. Otherwise it settles once the message is written. */
  write(message: AddressedMessage): Promise<void> {
    const written = this.add(message);
    this.flush();
    return written;
  }

  /** As `write`, for a list: what is added in one turn of the event loop shares a statement. */
  transmit(message: AddressedMessage): Promise<void> {
    this.isList = true;
    if (!this.next) setImmediate(() => this.flush());
    return this.add(message);
  }

  /** For messages that come later. An empty statement ties them to the present transaction, since a pool reuses its clients. */
  begin(): void {
    this.isList = true;
    this.group.written.promise.catch(ignore);
    this.flush();
  }

  /** Starts the next statement now, to go ahead of the caller's COMMIT, or else when the running one has ended. */
  flush(): void {
    if (!this.writing) this.startStatement();
  }

  private get group(): Group {
    return (this.next ??= { entries: [], bytes: 0, written: deferred() });
  }

  private startStatement(): void {
    const group = this.next;
    if (!group) return;
    const { transaction } = this.options;
    this.next = undefined;
    if (gathering.get(transaction) === this) gathering.delete(transaction);
    const write = async (): Promise<void> =>
      this.outbox.add(group.entries, transaction, this.isList ? this : undefined);
    const written = (this.writing = write());
    group.written.resolve(written);
    void written.catch(ignore).then(() => {
      if (this.writing === written) this.writing = undefined;
      this.flush();
    });
  }

  private add(message: AddressedMessage): Promise<void> {
    const { instrumentation, options } = this.broker;
    const ended = instrumentation?.store?.({ ...message, purpose: 'send', connection: options.name });
    let entry: OutboxEntry;
    try {
      entry = this.entryOf(message);
    } catch (error) {
      ended?.(error as Error);
      throw error;
    }
    // Another call's earlier messages go first, so that a transaction keeps its call order.
    const earlier = gathering.get(this.options.transaction);
    if (earlier !== this) earlier?.startStatement();
    gathering.set(this.options.transaction, this);
    const { group } = this;
    group.entries.push(entry);
    group.bytes += entry.body.length + entry.properties.length;
    return group.written.promise.then(
      () => ended?.(),
      (cause: unknown) => {
        const why = `The message to ${describeAddress(entry)} could not be written to the outbox: ${messageOf(cause)}`;
        const code = isRabbitError(cause, 'INVALID_OPTIONS', 'CLOSED') ? cause.code : 'OUTBOX_FAILED';
        const error = new RabbitError(code, why, { cause, messageId: entry.messageId });
        ended?.(error);
        throw error;
      },
    );
  }

  private entryOf(message: AddressedMessage): OutboxEntry {
    const { signal, orderingKey } = this.options;
    const mandatory = this.options.mandatory ?? this.broker.options.template.mandatory;
    const { exchange, routingKey, properties, body } = inWireForm(message);
    const { messageId = '' } = properties;
    if (signal?.aborted) {
      const details = { cause: signal.reason as unknown, messageId, outcome: 'not-sent' } as const;
      throw new RabbitError('ABORTED', 'The message was not written: its signal has aborted.', details);
    }
    const delay = Math.ceil(this.options.delay ?? 0);
    assertInteger('delay', delay, MAX_TTL);
    const key = orderingKey?.toString();
    if (`${exchange}${routingKey}${key}`.includes('\0') || !`${exchange} ${key}`.isWellFormed()) {
      throw invalidMessage('In an outbox, the exchange and the keys must be well-formed text with no NUL.');
    }
    return {
      exchange,
      routingKey,
      mandatory,
      properties: writeProperties(properties),
      body,
      messageId,
      orderingKey: key,
      delay,
    };
  }
}
