import type { PostgresTransaction } from './pool.js';
import type { Session } from './session.js';

const endedError = (): Error =>
  new Error('This transaction has ended: its handler has returned or timed out.');

/**
 * Lets `work` use the session's transaction until it settles, and no longer: a handler that timed out goes on
 * running, and by then the connection may be inside another message's transaction.
 */
export async function lendTransaction<T>(
  session: Session,
  queryTimeout: number,
  work: (transaction: PostgresTransaction) => Promise<T>,
): Promise<T> {
  let state: 'working' | 'draining' | 'ended' = 'working';
  // Statements go one by one, since pg has deprecated queueing them.
  let previous: Promise<unknown> = Promise.resolve();

  const transaction: PostgresTransaction = {
    query<Row>(...[statement, values]: Parameters<PostgresTransaction['query']>) {
      if (state !== 'working') return Promise.reject(endedError());
      const answer = previous.then(() => {
        // Sent behind the rollback, it would be committed on its own.
        if (state === 'ended') throw endedError();
        return session.query<Row>(statement, values, queryTimeout);
      });
      previous = answer.catch(() => {});
      return answer;
    },
  };

  try {
    const result = await work(transaction);
    // Statements that the handler did not await still belong to its work.
    state = 'draining';
    await previous;
    return result;
  } finally {
    state = 'ended';
  }
}
