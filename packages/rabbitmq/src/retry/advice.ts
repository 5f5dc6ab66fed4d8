import type { MessageContext } from '../delivery/context.js';
import { failed, type Outcome } from '../delivery/step.js';
import { invalidOptions } from '../support/errors.js';
import { ignore, type MaybePromise } from '../support/maybe-promise.js';

/** Runs around one attempt. It must call `proceed`, which rejects if the attempt fails. */
export type AdviceFunction = (context: MessageContext, proceed: () => Promise<void>) => Promise<void> | void;

/** Advice as an object, such as a provider. */
export interface Advice {
  invoke: AdviceFunction;
}

/** An entry of `adviceChain`: a function, an `Advice`, or the class of a provider that is one. */
export type AdviceSource = AdviceFunction | Advice | (abstract new (...args: never[]) => Advice);

/**
 * Makes an attempt inside the advice. A failure is dealt with inside it too, so that its log lines and events are
 * covered, and whatever the advice then does changes nothing. A success counts only once the advice has ended well.
 */
export async function advised<T>(
  chain: readonly AdviceFunction[],
  context: MessageContext,
  attempt: () => MaybePromise<Outcome>,
  conclude: (outcome: Outcome) => MaybePromise<T>,
): Promise<T> {
  let running: Promise<{ outcome: Outcome; concluded?: T }> | undefined;
  let over = false;
  const run = async (): Promise<Awaited<NonNullable<typeof running>>> => {
    const outcome = await attempt();
    return { outcome, concluded: outcome.kind === 'done' ? undefined : await conclude(outcome) };
  };
  const proceed = async (index: number): Promise<void> => {
    const advice = chain[index];
    if (advice) return advice(context, () => handled(proceed(index + 1)));
    if (over)
      throw invalidOptions('proceed() was called after its advice had ended. Await it in the advice.');
    const { outcome } = await (running ??= run());
    if (outcome.kind !== 'done')
      throw outcome.kind === 'failed' ? outcome.error : new Error('The message was handed back.');
  };

  const fault = await proceed(0).then(() => undefined, failed);
  over = true;
  if (!running)
    return conclude(
      fault ??
        failed(invalidOptions('An advice ended without calling proceed(). Return or await proceed() in it.')),
    );
  const { outcome, concluded } = await running;
  return outcome.kind === 'done' ? conclude(fault ?? outcome) : (concluded as T);
}

/** Advice that forgets to await must not end the process with an unhandled rejection. */
function handled(promise: Promise<void>): Promise<void> {
  promise.catch(ignore);
  return promise;
}
