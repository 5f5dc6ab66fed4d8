import { HttpException } from '@nestjs/common';
import type { Delivery } from '../delivery/delivery.js';
import { failed, failedForGood, type Attempt, type Outcome } from '../delivery/step.js';
import { callWhenFree, outcomeOf, payloadsOf } from '../listener/endpoint/invocation.js';
import { bindPayload } from '../message/payload/payload-binding.js';
import { messageOf, RabbitError } from '../support/errors.js';
import { Log } from '../support/log.js';
import type { Enhancers } from './handler-host.js';
import type { Method } from './internals.js';
import { argumentFor, type Signature } from './parameters.js';
import { convertingOnce } from './validation-pipe.js';

export interface Target {
  instance: object;
  name: string;
  signature: Signature;
  enhancers: Enhancers;
}

const log = new Log();

/** Calls a handler in Nest's order: guards, interceptors, conversion and pipes, the method, and filters. */
export async function callEnhanced(
  target: Target,
  delivery: Delivery,
  attempt: Attempt,
  context: unknown,
): Promise<Outcome> {
  const { instance, name, signature, enhancers } = target;
  const args: unknown[] = [undefined, context];
  // A handler can throw the same exceptions as a guard or a pipe, so a failure is judged by where it happened.
  let stage: 'reading' | 'guards' | 'running' = 'reading';
  let outcome: Outcome;
  try {
    args[0] = payloadsOf(attempt) ?? delivery.decode(signature.target.type);
    stage = 'guards';
    if (!(await enhancers.canActivate(args))) {
      stage = 'reading';
      throw new RabbitError('ACCESS_REFUSED', 'A guard refused the message.');
    }
    stage = 'running';
    outcome = await outcomeOf(
      enhancers.intercept(args, async () => {
        stage = 'reading';
        const values = await resolveArguments(target, args, !!attempt.batch);
        stage = 'running';
        return callWhenFree(delivery, attempt, () =>
          ((instance as Record<string, Method>)[name] as Method)(...values),
        );
      }),
    );
  } catch (error) {
    outcome = failed(error);
  }
  if (outcome.kind !== 'failed') return outcome;

  const final =
    stage === 'reading' ? !isServerFault(outcome.error) : stage === 'guards' && isRefusal(outcome.error);
  const error = await filter(enhancers, outcome.error, args);
  return final ? failedForGood(error) : failed(error);
}

async function resolveArguments(
  { signature, enhancers }: Target,
  args: unknown[],
  bound: boolean,
): Promise<unknown[]> {
  const payload = bound ? args[0] : await bindPayload(args[0], signature.target, signature.list);
  const { type, schema } = signature.target;
  const isInstance = !schema && !!type && payload instanceof type;
  const values: unknown[] = [];
  for (const parameter of signature.parameters) {
    const custom = parameter.source === 'custom';
    let value = custom
      ? await parameter.factory(parameter.data, enhancers.context(args))
      : argumentFor(parameter, payload, args[1]);
    let pipes = parameter.source === 'context' ? [] : enhancers.pipes(parameter.pipes);
    if (parameter.source === 'payload' && isInstance && parameter.metatype === type)
      ({ pipes, value } = convertingOnce(pipes, args[0], payload));
    const metadata = {
      type: parameter.source === 'payload' ? ('body' as const) : ('custom' as const),
      metatype: parameter.metatype,
      data: custom ? parameter.data : parameter.source === 'header' ? parameter.name : undefined,
    };
    for (const pipe of pipes) value = await pipe.transform(value, metadata);
    values[parameter.index] = value;
  }
  return values;
}

/** A filter may watch a failure, or replace its error by throwing. Nothing that it returns makes it a success. */
async function filter(enhancers: Enhancers, error: unknown, args: unknown[]): Promise<unknown> {
  const outcome = await outcomeOf((async () => enhancers.filter(error, args))());
  if (outcome.kind !== 'failed' || outcome.error === error) return error;
  // A filter that was written for HTTP finds no response here. Its own bug must not hide the handler's error.
  if (!/^(Type|Reference)Error$/.test(String((outcome.error as Error | undefined)?.name)))
    return outcome.error;
  log.write(
    'warn',
    `An exception filter broke on a listener's error, and is ignored: ${messageOf(outcome.error)}`,
  );
  return error;
}

const statusOf = (error: unknown): number => (error instanceof HttpException ? error.getStatus() : 0);

/** A timeout, too many requests, or a 5xx: a later attempt may fare better. */
function isServerFault(error: unknown): boolean {
  return statusOf(error) >= 500 || statusOf(error) === 408 || statusOf(error) === 429;
}

function isRefusal(error: unknown): boolean {
  return statusOf(error) > 0 && !isServerFault(error);
}
