import { RabbitError } from 'nestjs-warren';
import { withTimeout } from '../../../rabbitmq/src/internal.js';

/** Rejects if PostgreSQL takes longer than `ms` to answer. */
export function within<T>(ms: number, answer: Promise<T>, onTimeout?: (error: Error) => void): Promise<T> {
  return withTimeout(ms, answer, () => {
    const error = new RabbitError(
      'STORE_FAILED',
      `PostgreSQL did not answer within ${ms} ms. Check the server, and whether the pool has a free connection.`,
    );
    onTimeout?.(error);
    return error;
  });
}
