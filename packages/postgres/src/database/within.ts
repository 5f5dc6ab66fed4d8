import { withTimeout } from '../../../rabbitmq/src/internal.js';

/** Rejects if PostgreSQL takes longer than `ms` to answer. */
export function within<T>(ms: number, answer: Promise<T>, onTimeout?: (error: Error) => void): Promise<T> {
  return withTimeout(ms, answer, () => {
    const error = new Error(`PostgreSQL did not answer within ${ms} ms.`);
    onTimeout?.(error);
    return error;
  });
}
