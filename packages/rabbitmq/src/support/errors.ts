/** What went wrong. Tell errors apart by this, never by `instanceof`: a process may load the package twice. */
export type RabbitErrorCode =
  | 'UNROUTABLE'
  | 'NACKED'
  | 'EXCHANGE_NOT_FOUND'
  | 'INVALID_MESSAGE'
  | 'BUFFER_FULL'
  | 'PUBLISH_TIMEOUT'
  | 'ABORTED'
  | 'OUTBOX_FAILED'
  | 'STORE_FAILED'
  | 'REPLY_TIMEOUT'
  | 'REMOTE_ERROR'
  | 'HANDLER_TIMEOUT'
  | 'ACCESS_REFUSED'
  | 'CONNECTION_FAILED'
  | 'TOPOLOGY_MISMATCH'
  | 'INVALID_OPTIONS'
  | 'CLOSED';

/** Whether a send that was given up may still have reached the broker. */
export type SendOutcome = 'not-sent' | 'unknown';

/** Every error of this package. */
export class RabbitError extends Error {
  override readonly name: string = 'RabbitError';
  /** Set on a send that was given up before the broker answered. */
  declare readonly outcome?: SendOutcome;
  /** The id of the message, on a send that failed after it was composed. Send it again with this id. */
  declare readonly messageId?: string;
  /** Set by `convertAndSendAll`: the fate of each payload, in order. */
  declare readonly results?: readonly PromiseSettledResult<void>[];

  constructor(
    readonly code: RabbitErrorCode,
    message: string,
    { cause, ...details }: Partial<Pick<RabbitError, 'cause' | 'outcome' | 'messageId' | 'results'>> = {},
  ) {
    super(message, { cause });
    Object.assign(this, details);
  }
}

/** Whether `error` is a `RabbitError`, with one of `codes` if any are given. */
export function isRabbitError(error: unknown, ...codes: RabbitErrorCode[]): error is RabbitError {
  const { name, code } = (error ?? {}) as Partial<RabbitError>;
  return name === 'RabbitError' && (codes.length === 0 || codes.includes(code as RabbitErrorCode));
}

export const invalidOptions = (message: string): RabbitError => new RabbitError('INVALID_OPTIONS', message);

export const invalidMessage = (message: string, cause?: unknown): RabbitError =>
  new RabbitError('INVALID_MESSAGE', message, { cause });

/** The text of anything that can be thrown, even a value whose own `toString` throws. */
export function messageOf(error: unknown): string {
  try {
    const { message, errors } = (error ?? {}) as Partial<AggregateError>;
    if (typeof message === 'string' && message) return message;
    // Node reports a host with several addresses as an AggregateError with no text of its own.
    return errors?.length ? messageOf(errors[0]) : String(error);
  } catch {
    return 'an error that cannot be printed';
  }
}
