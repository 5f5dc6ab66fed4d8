import { keepTrying, obstacle, type Obstacle } from '../delivery/keep-trying.js';
import type { Delivery } from '../delivery/delivery.js';
import type { ListenerState } from '../delivery/listener-state.js';
import {
  DONE,
  failedForGood,
  type Attempt,
  type BatchMember,
  type Handle,
  type Outcome,
  type Step,
} from '../delivery/step.js';
import { afterRejection, assertDone, claimOf, type Keyed } from './claim.js';
import type { IdempotencyParts } from './deduplicate-step.js';
import type { IdempotencyClaim, IdempotencyOutcome, IdempotencyStore } from './store.js';

type KeyedMember = Keyed & { member: BatchMember };

/** Ends a member's part in a batch without deciding its fate. */
const LEFT_OUT: Outcome = { kind: 'requeued' };

/** Goes before the step that joins batches. A member that was left out asks again, alone. */
export function retryLeftOut(state: ListenerState): Step {
  return (next) => (delivery, attempt) =>
    keepTrying(delivery, state, async () => {
      const outcome = await next(delivery, attempt);
      return outcome === LEFT_OUT ? obstacle() : outcome;
    });
}

/** Calls `next` with the members whose keys are free, and keeps those keys only if it succeeds. */
export function deduplicateBatches({ store, options, state, reporter }: IdempotencyParts): Step {
  // The boot has refused a store that lacks it.
  const batchStore = store as Required<IdempotencyStore>;

  function withKey(member: BatchMember): KeyedMember | [] {
    try {
      return { ...claimOf(member.delivery, member.attempt, options, state.listener), member };
    } catch (error) {
      member.settle(failedForGood(error));
      return [];
    }
  }

  async function ask(
    next: Handle,
    first: Delivery,
    attempt: Attempt,
    all: KeyedMember[],
  ): Promise<Outcome | Obstacle> {
    const originals = new Map<string, KeyedMember>();
    for (const it of all) if (!originals.has(it.claim.key)) originals.set(it.claim.key, it);
    const claims = [...originals.values()].map(({ claim }) => claim);
    let called = new Set<KeyedMember>();
    let outcome: Outcome | undefined;

    const work = async (free: readonly IdempotencyClaim[], transaction: unknown): Promise<void> => {
      state.clear(first);
      called = new Set(free.map(({ key }) => originals.get(key) as KeyedMember));
      const batch = [...called].map(({ member, idempotencyKey }) => ({
        ...member,
        attempt: { ...member.attempt, idempotencyKey },
      }));
      outcome = await next((batch[0] as BatchMember).delivery, { ...attempt, batch, transaction });
      assertDone(outcome);
    };

    let answers: IdempotencyOutcome[];
    try {
      answers = await batchStore.runBatch(claims, work);
    } catch (error) {
      // Only those that the handler saw share its failure.
      if (outcome) for (const it of all) if (!called.has(it)) it.member.settle(LEFT_OUT);
      return afterRejection(error, outcome);
    }

    const busy = new Set(
      claims.filter((_, index) => answers[index]?.status === 'busy').map(({ key }) => key),
    );
    for (const it of all) {
      if (busy.has(it.claim.key)) it.member.settle(LEFT_OUT);
      else if (!called.has(it)) reporter.duplicate(it.member.delivery);
    }
    return DONE;
  }

  return (next) => (delivery, attempt) => {
    const members = attempt.batch?.flatMap(withKey) ?? [];
    return members.length === 0
      ? DONE
      : keepTrying(delivery, state, () => ask(next, delivery, attempt, members));
  };
}
