import { contractIdentity } from '../../contract/addressing.js';
import { areVersionsOfOne, type Labelled } from '../../contract/matching.js';
import { titleOf, type MessageContract } from '../../contract/message-contract.js';
import type { Delivery } from '../../delivery/delivery.js';
import { Header } from '../../message/headers.js';
import { invalidMessage, invalidOptions, messageOf, type RabbitError } from '../../support/errors.js';
import type { Endpoint } from './endpoint.js';

/** A handler, as it takes the messages of one contract. */
export interface ContractRoute {
  name: string;
  contract: MessageContract;
  endpoint: Endpoint;
}

const titles = (routes: readonly ContractRoute[]): string =>
  routes.map(({ contract }) => titleOf(contract)).join(', ');

export function assertDistinct(routes: readonly ContractRoute[]): void {
  const seen = new Map<string, ContractRoute>();
  for (const route of routes) {
    const other = seen.get(contractIdentity(route.contract));
    seen.set(contractIdentity(route.contract), route);
    if (!other) continue;
    const who = other.name === route.name ? `${route.name} has` : `${other.name} and ${route.name} have`;
    throw invalidOptions(
      other.contract === route.contract
        ? `${who} the contract ${titleOf(route.contract)}, but a message has one handler. Remove one of them.`
        : `${who} two contracts ${titleOf(route.contract)} that cannot be told apart. Give each its own version or name.`,
    );
  }
}

/** For a message whose labels do not decide: the oldest version that its payload fits, or else `fallback`. */
export async function chooseByPayload(
  routes: readonly ContractRoute[],
  delivery: Delivery,
  fallback: Endpoint | undefined,
): Promise<Endpoint> {
  const sorted = routes.toSorted((a, b) => a.contract.version - b.contract.version);
  const faults: string[] = [];
  const fitting: ContractRoute[] = [];
  for (const route of sorted) {
    try {
      await route.endpoint.readMember?.(delivery);
      fitting.push(route);
    } catch (error) {
      faults.push(`${titleOf(route.contract)}: ${messageOf(error)}`);
    }
  }
  if (fitting.length > 1 && !areVersionsOfOne(fitting.map(({ contract }) => contract))) {
    throw invalidMessage(
      `The message fits several contracts: ${titles(fitting)}. Send it with the key of one, or with its name as the type.`,
    );
  }
  const endpoint = fitting[0]?.endpoint ?? fallback;
  if (endpoint) return endpoint;
  throw invalidMessage(`The message fits none of its listener's contracts. ${faults.join(' ')}`);
}

export function noContract(routes: readonly ContractRoute[], owner: string, message: Labelled): RabbitError {
  const { exchange, routingKey: key, type, headers } = message;
  const labels = Object.entries({ exchange, key, type, version: headers?.[Header.contractVersion] })
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `${name} ${typeof value === 'string' ? `"${value}"` : messageOf(value)}`);
  return invalidMessage(
    `No contract of ${owner} matches the message (${labels.join(', ')}). It has ${titles(routes)}. Add the contract, or remove the binding.`,
  );
}
