import { isDeepStrictEqual } from 'node:util';
import { Log } from '../support/log.js';
import { withoutUndefined, type Arguments } from '../topology/declarable.js';
import { risksOf } from '../topology/default-arguments.js';
import { Queue } from '../topology/queue.js';
import { describe } from '../topology/topology.js';
import { differenceOf } from './refusals.js';

type Declare = (definition: Queue) => Promise<void>;

/** What an existing queue has in place of our defaults. */
interface Findings {
  /** By argument, in the broker's words. */
  values: Map<string, string>;
  /** An argument whose value could not be found out. The broker compares nothing that comes after it. */
  unknown?: string;
}

const ABSENT = 'none';
/** The values to try, besides none, when a refusal is cut short before it names the value. */
const OTHER_VALUES: Record<string, string[]> = {
  'x-overflow': ['drop-head', 'reject-publish-dlx', 'reject-publish'],
  'x-dead-letter-strategy': ['at-most-once', 'at-least-once'],
};

/** Declares queues so that a default argument never fails a declaration, and remembers what each queue has. */
export class DeclaredQueues {
  private readonly known = new Map<string, Arguments>();

  argumentsOf(queue: string): Arguments | undefined {
    return this.known.get(queue);
  }

  forget(queue: string): void {
    this.known.delete(queue);
  }

  async declare(queue: Queue, declare: Declare): Promise<void> {
    const findings = await declareWithActualArguments(queue, declare);
    const actual = Object.freeze(withValues(queue, findings.values, Number));
    // Earlier releases made our own queues with no overflow, which matters only under a policy.
    const expected = queue.own && findings.values.get('x-overflow') === ABSENT ? 1 : 0;
    const isNew = findings.values.size > expected && !isDeepStrictEqual(actual, this.known.get(queue.name));
    this.known.set(queue.name, actual);
    // A log for each queue: a shared one limits its rate, and a boot may have many queues to name.
    if (isNew) new Log().write('warn', describeFindings(queue, findings, actual));
  }
}

/** The arguments of an existing queue of the type of `guess`. Nothing if the broker's refusals do not give them all. */
export async function findArguments(guess: Queue, declare: Declare): Promise<Arguments | undefined> {
  const isArgument = (name: string): boolean => name.startsWith('x-') && name !== 'x-queue-type';
  const { values, unknown } = await declareWithActualArguments(guess, declare, isArgument);
  return unknown ? undefined : withValues(guess, values, Number);
}

/**
 * AMQP cannot read a queue's arguments, and a refusal names only the first that differs. So each default that is
 * refused gives way to the queue's own value, until the broker accepts the rest or refuses something stated.
 */
async function declareWithActualArguments(
  queue: Queue,
  declare: Declare,
  mayDiffer = (argument: string): boolean => queue.unstated.includes(argument),
): Promise<Findings> {
  const values = new Map<string, string>();
  const tried = new Set<string>();
  for (let definition = queue; ; definition = redefined(queue, values)) {
    try {
      await declare(definition);
      return { values };
    } catch (error) {
      const { argument = '', current } = differenceOf((error as Error).cause) ?? {};
      if (!mayDiffer(argument)) throw error;
      const candidates = current === undefined ? [ABSENT, ...(OTHER_VALUES[argument] ?? [])] : [current];
      const value = candidates.find((it) => !tried.has(`${argument}=${it}`));
      values.set(argument, value ?? ABSENT);
      if (value === undefined) return { values, unknown: argument };
      tried.add(`${argument}=${value}`);
    }
  }
}

function redefined(queue: Queue, values: Findings['values']): Queue {
  const { name, type, durable, exclusive, autoDelete } = queue;
  // Java's "no limit" is the highest long, which a number cannot hold.
  const args = withValues(queue, values, (digits) =>
    Number.isSafeInteger(Number(digits)) ? Number(digits) : { '!': 'long', value: BigInt(digits) },
  );
  return new Queue(name, { type, durable, exclusive, autoDelete, arguments: args, noDefaultArguments: true });
}

function withValues(
  queue: Queue,
  values: Findings['values'],
  integer: (digits: string) => unknown,
): Arguments {
  const args: Record<string, unknown> = { ...queue.arguments };
  for (const [name, value] of values) {
    if (value === ABSENT) args[name] = undefined;
    else if (name.startsWith('x-dead-letter-')) args[name] = value;
    else if (value === 'true' || value === 'false') args[name] = value === 'true';
    else args[name] = /^-?\d+$/.test(value) ? integer(value) : value;
  }
  return withoutUndefined(args);
}

function describeFindings(queue: Queue, { values, unknown }: Findings, actual: Arguments): string {
  const differences = queue.unstated.flatMap((name) => {
    const value = values.get(name);
    if (value === undefined) return [];
    if (name === unknown) return `another ${name}`;
    return value === ABSENT ? `no ${name}` : `${name} = ${value}`;
  });
  const consequences = unknown
    ? ['Its name is too long for the broker to report that value, so not all of its arguments were compared.']
    : risksOf(actual);
  return [
    `${describe(queue)} exists with ${differences.join(', ')}, and is used as it is.`,
    ...consequences,
  ].join(' ');
}
