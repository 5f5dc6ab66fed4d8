import { Header } from '../message/headers.js';
import type { Address, MessageHeaders, MessageProperties } from '../message/message.js';
import { invalidMessage } from '../support/errors.js';
import { nameOf } from '../topology/declarable.js';
import { matchesTopic } from '../topology/routing.js';
import { isContract, titleOf, type MessageContract } from './message-contract.js';

const WILDCARD = /(^|\.)[*#](\.|$)/;

/** Whether its key is a topic pattern. An exchange that is only named may be a topic exchange. */
function hasPattern({ exchange, key = '' }: MessageContract): boolean {
  return (typeof exchange === 'object' ? exchange.type === 'topic' : exchange !== '') && WILDCARD.test(key);
}

export function takesKey(contract: MessageContract, routingKey: string): boolean {
  const { key } = contract;
  return key === undefined || key === routingKey || (hasPattern(contract) && matchesTopic(key, routingKey));
}

/** Where a message of the contract is sent. `routingKey` is needed where the contract has a pattern. */
export function addressOf(contract: MessageContract, routingKey?: string): Address {
  if (!isContract(contract)) {
    throw invalidMessage(
      typeof contract === 'string'
        ? 'Expected a MessageContract. To send to an exchange and a key, use convertAndSend() or convertSendAndReceive().'
        : 'Expected a MessageContract. Is it imported in a cycle?',
    );
  }
  if (routingKey === undefined ? hasPattern(contract) : !takesKey(contract, routingKey)) {
    throw invalidMessage(
      `The contract ${titleOf(contract)} needs a routingKey that matches "${contract.key}".`,
    );
  }
  return { exchange: nameOf(contract.exchange), routingKey: routingKey ?? contract.key ?? '' };
}

/** The properties by which listeners know a message of the contract, over those that its sender gives. */
export function labelsOf(
  contract: MessageContract,
  type?: string,
  headers?: MessageHeaders,
): Pick<MessageProperties, 'type' | 'headers'> {
  const { name = type, version } = contract;
  if (type !== undefined && type !== name)
    throw invalidMessage(
      `The contract ${titleOf(contract)} sends its name as the type. Remove the option "type".`,
    );
  const own = { [Header.contractVersion]: version };
  return {
    type: name,
    headers: (headers ?? contract.headers) ? { ...headers, ...contract.headers, ...own } : own,
  };
}

/** Equal for contracts that share an address. */
export function addressIdentity({ exchange, key = '', headers = {} }: MessageContract): string {
  return JSON.stringify([
    nameOf(exchange),
    key,
    Object.entries(headers).sort(([a], [b]) => (a < b ? -1 : 1)),
  ]);
}

/** Equal for contracts whose messages a listener cannot tell apart. */
export function contractIdentity(contract: MessageContract): string {
  return JSON.stringify([addressIdentity(contract), contract.name, contract.version]);
}
