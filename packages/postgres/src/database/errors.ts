import { RabbitError } from 'nestjs-warren';

export const SERIALIZATION_FAILURE = '40001';
export const FEATURE_NOT_SUPPORTED = '0A000';
export const UNDEFINED_TABLE = '42P01';
export const IN_FAILED_TRANSACTION = '25P02';
export const NO_ACTIVE_TRANSACTION = '25P01';

/** PostgreSQL's code for an error. */
export function sqlState(error: unknown): string | undefined {
  return (error as { code?: string } | undefined)?.code;
}

export const endedError = (): RabbitError =>
  new RabbitError(
    'STORE_FAILED',
    'This transaction has ended. Await each statement and each send before you commit or return.',
  );

export const rolledBackError = (cause?: unknown): RabbitError =>
  new RabbitError(
    'STORE_FAILED',
    'PostgreSQL rolled the transaction back, because a statement in it had failed. ' +
      'Let that error out of the handler, or guard the statement with a savepoint.',
    { cause },
  );
