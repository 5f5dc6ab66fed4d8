import type { Delivery } from '../delivery/delivery.js';
import { keepTrying, obstacle, type Obstacle } from '../delivery/keep-trying.js';
import { readKey, type KeyFunction } from '../delivery/key.js';
import type { ListenerState } from '../delivery/listener-state.js';
import type { Reporter } from '../delivery/reporter.js';
import {
  failed,
  failedForGood,
  type Attempt,
  type Handle,
  type Outcome,
  type Step,
} from '../delivery/step.js';
import { invalidMessage, messageOf } from '../support/errors.js';
import { readResult, scopedKey, writeResult } from './record.js';
import type { IdempotencyStore } from './store.js';

/** The `idempotent` option in full. */
export interface IdempotencyOptions {
  /** The `messageId` by default. */
  key?: KeyFunction;
  /** How long a key is kept: 7 days by default. */
  ttl?: number;
}

const WEEK = 7 * 86_400_000;

/** Skips a delivery whose key has been handled. The key is kept only if `next` succeeds. */
export function deduplicate(
  store: IdempotencyStore,
  options: IdempotencyOptions,
  state: ListenerState,
  reporter: Reporter,
): Step {
  const { connection = '', queue } = state.listener;

  function keyOf(delivery: Delivery, attempt: Attempt): string {
    delivery.assertReadable();
    const key = options.key
      ? readKey(delivery, options.key, 'idempotent', attempt)
      : delivery.content.properties.messageId;
    if (key) return key;
    throw invalidMessage(
      'The message has no usable key: it needs a messageId, or "idempotent" a key function.',
    );
  }

  async function ask(
    next: Handle,
    delivery: Delivery,
    attempt: Attempt,
    key: string,
  ): Promise<Outcome | Obstacle> {
    const claim = {
      key: scopedKey(connection, queue, delivery.history.failedIn ?? '', key),
      ttl: options.ttl ?? WEEK,
    };
    // Another system would replace the escapes of raw bytes, and take different ids for one.
    const idempotencyKey = key.isWellFormed() ? key : JSON.stringify(key);
    let outcome: Outcome | undefined;
    try {
      const answer = await store.runOnce(claim, async (transaction) => {
        state.clear(delivery);
        outcome = await next(delivery, { ...attempt, idempotencyKey, transaction });
        if (outcome.kind === 'done') return outcome.reply && writeResult(outcome.reply);
        throw outcome.kind === 'failed' ? outcome.error : new Error('The delivery was handed back.');
      });
      if (answer.status !== 'duplicate') return outcome ?? obstacle();
      reporter.duplicate(delivery);
      return { kind: 'done', reply: answer.result ? readResult(answer.result) : undefined };
    } catch (error) {
      if (outcome) return outcome.kind === 'done' ? failed(error) : outcome;
      return obstacle(`the idempotency store failed. ${messageOf(error)}`);
    }
  }

  return (next) => (delivery, attempt) => {
    let key: string;
    try {
      key = keyOf(delivery, attempt);
    } catch (error) {
      return failedForGood(error);
    }
    return keepTrying(delivery, state, () => ask(next, delivery, attempt, key));
  };
}
