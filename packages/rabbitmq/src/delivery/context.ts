import type { MessageHeaders, MessageProperties } from '../message/message.js';

/** What a handler knows about its message, besides the payload. */
export interface MessageContext<Transaction = unknown> {
  /** Where the message was first sent, also after a retry or in a dead-letter queue. */
  readonly exchange: string;
  readonly routingKey: string;
  readonly queue: string;
  readonly properties: Readonly<MessageProperties>;
  readonly headers: Readonly<MessageHeaders>;
  /** From 1. */
  readonly attempt: number;
  /** Whether the broker has delivered this copy before, so that it may have been handled in part or in full. */
  readonly redelivered: boolean;
  /** Aborts when the work has become pointless: the channel is lost, or a timeout has passed. To stop early, throw. */
  readonly signal: AbortSignal;
  /** Aborts when the listener is told to stop. A handler that throws its `reason` hands the message back with no attempt used. */
  readonly stopping: AbortSignal;
  /** On a dead letter: the queue that it failed in, and the error or the broker's reason. */
  readonly deadLetter?: { queue: string; reason?: string };
  /** The key of an `idempotent` listener, to pass on to other systems. */
  readonly idempotencyKey?: string;
  /** What the idempotency store gives an `idempotent` listener, such as a database transaction. */
  readonly transaction: Transaction;
}

/** The context of a listener with `ackMode: 'manual'`. Only the first of these calls counts. */
export interface ManualAckContext<Transaction = unknown> extends MessageContext<Transaction> {
  ack: () => void;
  /** Fails the attempt, as throwing would: the message is retried, and at last parked. */
  nack: (error?: unknown) => void;
  /** Gives the message up without another attempt. */
  reject: (error?: unknown) => void;
}

// These stand in handlers' signatures, so they are values too, for the same reason as PayloadOf.
export const MessageContext: unknown = undefined;
export const ManualAckContext: unknown = undefined;
