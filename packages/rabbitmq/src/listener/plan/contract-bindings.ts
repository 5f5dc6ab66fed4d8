import { takesKey } from '../../contract/addressing.js';
import { titleOf, type MessageContract } from '../../contract/message-contract.js';
import type { ListenerOptions } from '../../broker/options/listener-options.js';
import { invalidOptions } from '../../support/errors.js';
import { parseHelperName } from '../../support/helper-names.js';
import type { Binding } from '../../topology/binding.js';
import { nameOf } from '../../topology/declarable.js';
import { matchesHeaders, matchesTopic } from '../../topology/routing.js';
import type { Topology } from '../../topology/topology.js';

export const contractsOf = ({ contract = [] }: Pick<ListenerOptions, 'contract'>): MessageContract[] => [
  ...new Set([contract].flat()),
];

/** An import cycle leaves a contract undefined, and the listener would then be neither bound nor validated. */
export function assertContractIsSet(options: ListenerOptions, origin: string): void {
  if (!('contract' in options)) return;
  if (contractsOf(options).length === 0)
    throw invalidOptions(`${origin} has "contract", but no contract in it. Is it imported in a cycle?`);
  if (options.schema ?? options.payloadType)
    throw invalidOptions(
      `${origin} has a contract, which states its payload. Remove "schema" and "payloadType".`,
    );
}

/** The bindings that a listener's contracts add. One that the listener states, wider or narrower, is left to stand alone. */
export function contractBindings(options: ListenerOptions, queue: string, stated: Binding[]): Binding[] {
  if (options.bind === false) return [];
  return contractsOf(options).flatMap((it) =>
    it.exchange === '' || stated.some((binding) => isWiderOrNarrower(binding, it)) ? [] : it.bindingTo(queue),
  );
}

function isWiderOrNarrower(binding: Binding, contract: MessageContract): boolean {
  const { exchange, key = '', headers } = contract;
  if (binding.exchange !== nameOf(exchange)) return false;
  return headers
    ? matchesHeaders(binding, headers) ||
        matchesHeaders(contract.bindingTo(binding.destination), binding.arguments)
    : takesKey(contract, binding.key) || matchesTopic(binding.key, key);
}

/** Refuses a listener whose contracts would bring it the wrong messages, or none. Call it before anything is declared. */
export function assertContractsFit(
  {
    id,
    queue,
    options,
    decorator,
  }: { id: string; queue: string; options: ListenerOptions; decorator: ListenerOptions },
  topology: Topology,
): void {
  for (const contract of contractsOf(options)) {
    const refuse = (fault: string): never => {
      throw invalidOptions(`The listener ${id} has the contract ${titleOf(contract)}, ${fault}`);
    };
    if (options.batch && !decorator.batch)
      refuse('so it must state "batch" itself, for the compiler to know that its handler gets a list.');
    if (options.batch && contract.reply) refuse('whose requests each need a reply. Remove "batch".');
    if (options.bind !== undefined) continue;
    if (contract.exchange === '') {
      if (
        contract.key !== queue &&
        !holdsDeadLetters(queue, contract, topology) &&
        !hasQueue(options, contract.key)
      )
        refuse(`which is sent to the queue "${contract.key}". Listen to that queue, or set bind: false.`);
    } else if (holdsDeadLetters(queue, contract, topology)) {
      refuse(
        `which would bind the dead-letter queue "${queue}" to every new message. Set bind: false, or bind: true if that is meant.`,
      );
    }
  }
}

function hasQueue({ queues = [] }: ListenerOptions, name: string | undefined): boolean {
  return [queues].flat().some((it) => nameOf(it) === name);
}

function holdsDeadLetters(queue: string, { exchange }: MessageContract, topology: Topology): boolean {
  return (
    parseHelperName(queue)?.kind === 'parking' ||
    topology.all().some((it) => {
      if (it.kind !== 'queue' || it.name === queue || it.deadLetterExchange === undefined) return false;
      if (it.deadLetterExchange === '') return it.deadLetterRoutingKey === queue;
      // A queue that dead-letters to the contract's own exchange is a way to delay its messages.
      if (it.deadLetterExchange === nameOf(exchange)) return false;
      return [...topology.bindingsFrom(it.deadLetterExchange)].some(
        ({ destination }) => destination === queue,
      );
    })
  );
}
