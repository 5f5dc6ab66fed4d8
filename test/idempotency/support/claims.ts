import { randomUUID } from 'node:crypto';
import type { IdempotencyClaim, IdempotencyStore } from 'nestjs-warren';

export const freshClaim = (ttl = 60_000): IdempotencyClaim => ({ key: randomUUID(), ttl });

export const noWork = async (): Promise<undefined> => undefined;

/** Starts a run, and resolves once its work has begun. The test decides how that work ends. */
export async function startRun<Transaction = unknown>(store: IdempotencyStore, claim: IdempotencyClaim) {
  let settle!: { resolve(result?: string): void; reject(error: Error): void };
  let begin!: (transaction: Transaction) => void;
  const begun = new Promise<Transaction>((resolve) => (begin = resolve));
  const outcome = store.runOnce(claim, (transaction) => {
    begin(transaction as Transaction);
    return new Promise((resolve, reject) => (settle = { resolve, reject }));
  });
  const skipped = outcome.then(({ status }) => Promise.reject(new Error(`The work was not run: ${status}`)));

  return {
    transaction: await Promise.race([begun, skipped]),
    succeed(result?: string) {
      settle.resolve(result);
      return outcome;
    },
    fail(error = new Error('The work failed')) {
      settle.reject(error);
      return outcome;
    },
  };
}
