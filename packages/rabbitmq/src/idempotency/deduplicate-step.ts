import type { Delivery } from '../delivery/delivery.js';
import { keepTrying } from '../delivery/keep-trying.js';
import { readKey, type KeyFunction } from '../delivery/key.js';
import type { Reporter } from '../delivery/reporter.js';
import { failed, failedForGood, RETURNED, type Handle, type Outcome, type Step } from '../delivery/step.js';
import { invalidMessage, messageOf } from '../support/errors.js';
import { readResult, scopedKey, writeResult } from './record.js';
import type { IdempotencyClaim, IdempotencyStore } from './store.js';

/** The `idempotent` option in full. */
export interface IdempotencyOptions {
  /** The `messageId` by default. */
  key?: KeyFunction;
  /** How long a key is kept: 7 days by default. */
  ttl?: number;
}

const WEEK = 7 * 86_400_000;

/** Skips a delivery whose key has been handled. The key is kept only if `next` succeeds. */
export function deduplicate(store: IdempotencyStore, options: IdempotencyOptions, reporter: Reporter): Step {
  const { connection = '', queue } = reporter.listener;

  function claimOf(delivery: Delivery): IdempotencyClaim {
    const key = options.key
      ? readKey(delivery, options.key, 'idempotent')
      : delivery.content.properties.messageId;
    if (!key)
      throw invalidMessage(
        'The message has no usable key: it needs a messageId, or "idempotent" a key function.',
      );
    // Another system would replace the escapes of raw bytes, and take different ids for one.
    delivery.idempotencyKey = key.isWellFormed() ? key : JSON.stringify(key);
    return {
      key: scopedKey(connection, queue, delivery.history.failedIn ?? '', key),
      ttl: options.ttl ?? WEEK,
    };
  }

  /** Nothing, if the store is down or somebody else is running the key. */
  async function ask(
    next: Handle,
    delivery: Delivery,
    claim: IdempotencyClaim,
  ): Promise<Outcome | undefined> {
    let outcome: Outcome | undefined;
    try {
      const answer = await store.runOnce(claim, async (transaction) => {
        reporter.movedOn(delivery);
        delivery.transaction = transaction;
        // The store may have kept us waiting until after the channel was lost.
        outcome = delivery.source.lost.aborted ? RETURNED : await next(delivery);
        delivery.transaction = undefined;
        if (outcome.kind === 'done') return outcome.reply && writeResult(outcome.reply);
        throw outcome.kind === 'failed' ? outcome.error : new Error('The delivery was handed back.');
      });
      reporter.movedOn(delivery);
      if (answer.status !== 'duplicate') return outcome;
      return { kind: 'done', reply: answer.result ? readResult(answer.result) : undefined };
    } catch (error) {
      if (outcome) return outcome.kind === 'done' ? failed(error) : outcome;
      reporter.heldUp(delivery, `the idempotency store failed. ${messageOf(error)}`);
      return undefined;
    }
  }

  return (next) => (delivery) => {
    let claim: IdempotencyClaim;
    try {
      claim = claimOf(delivery);
    } catch (error) {
      return failedForGood(error);
    }
    return keepTrying(delivery, reporter, () => ask(next, delivery, claim));
  };
}
