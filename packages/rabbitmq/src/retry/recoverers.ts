import type { MessageContext } from '../delivery/context.js';
import type { Message } from '../message/message.js';

/** Thrown by a handler, it skips the remaining attempts: the message goes straight to the recoverer. */
export class RejectAndDontRequeueError extends Error {
  override readonly name: string = 'RejectAndDontRequeueError';
  readonly code = 'REJECT_AND_DONT_REQUEUE';
}

export function isRejection(error: unknown): boolean {
  return (error as Partial<RejectAndDontRequeueError> | undefined)?.code === 'REJECT_AND_DONT_REQUEUE';
}

/** What a recoverer knows about a failed message, and may do with it. */
export interface RecoveryContext extends MessageContext {
  /** Publishes a copy with the failure's headers, confirmed. Without arguments, to where the default recoverer would. */
  park(exchange?: string, routingKey?: string): Promise<void>;
}

/** Decides the fate of a message whose attempts have run out. */
export interface MessageRecoverer {
  /** When it resolves, the message is acked. If it throws, the message is parked as by default. */
  recover(message: Message, error: unknown, context: RecoveryContext): void | Promise<void>;
}

/** The default: parks a copy, bytes intact, through the queue's dead-letter exchange or else in `<queue>.dlq`. */
export class RepublishMessageRecoverer implements MessageRecoverer {
  /** Give an exchange to park through that one, under `routingKey` or else the original key. */
  constructor(
    readonly exchange?: string,
    readonly routingKey?: string,
  ) {}

  recover(_message: Message, _error: unknown, context: RecoveryContext): Promise<void> {
    return context.park(this.exchange, this.routingKey);
  }
}

/** Rejects the message, and leaves routing it to the broker. The error's text is not kept. */
export class RejectAndDontRequeueRecoverer implements MessageRecoverer {
  /** @internal */
  readonly needsDeadLetterExchange: boolean;

  /** `deadLetterPolicy: true` states that a policy gives the queue its dead-letter exchange. */
  constructor({ deadLetterPolicy = false }: { deadLetterPolicy?: boolean } = {}) {
    this.needsDeadLetterExchange = !deadLetterPolicy;
  }

  /** Reached only for a message that cannot be rejected alone. */
  recover(_message: Message, _error: unknown, context: RecoveryContext): Promise<void> {
    return context.park();
  }
}

export function leavesItToBroker(recoverer: MessageRecoverer): recoverer is RejectAndDontRequeueRecoverer {
  return 'needsDeadLetterExchange' in recoverer;
}
