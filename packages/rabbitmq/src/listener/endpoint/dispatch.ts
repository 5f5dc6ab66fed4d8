import { matchContracts } from '../../contract/matching.js';
import { titleOf, type MessageContract } from '../../contract/message-contract.js';
import type { Contracts } from '../../contract/payload-types.js';
import type { Delivery } from '../../delivery/delivery.js';
import { failed, failedForGood } from '../../delivery/step.js';
import { inflated } from '../../message/gzip.js';
import { Header } from '../../message/headers.js';
import { invalidMessage, invalidOptions } from '../../support/errors.js';
import { andThen, isThenable, type MaybePromise } from '../../support/maybe-promise.js';
import { matchesTopic } from '../../topology/routing.js';
import { assertDistinct, chooseByPayload, noContract, type ContractRoute } from './contract-choice.js';
import type { Endpoint } from './endpoint.js';
import { callWhenFree } from './invocation.js';

/** Which of a queue's messages a `@RabbitHandler` method gets. With both `type` and `key`, both must match. */
export interface HandlerOptions<C extends Contracts = Contracts> {
  /** The messages of these contracts, for which the listener's queues are bound. It takes no other option. */
  contract?: C;
  /** The `type` property, or else Spring's `__TypeId__` header. */
  type?: string | readonly string[];
  /** A pattern for the original routing key, as on a topic exchange. */
  key?: string | readonly string[];
  /** Gets what no other handler matches. */
  isDefault?: boolean;
}

interface Candidate {
  name: string;
  options: HandlerOptions;
  /** One of those in `options`. */
  contract?: MessageContract;
  endpoint: Endpoint;
}

interface Route extends Omit<Candidate, 'options'> {
  type?: string;
  key?: string;
}

const NO_CONTRACT = { found: [], addressed: false };

/** One endpoint that hands each delivery to the most specific of several. */
export function dispatchAmong(
  candidates: readonly Candidate[],
  owner: string,
): Required<Pick<Endpoint, 'choose'>> & Endpoint {
  const contracts = candidates.flatMap(({ contract, ...it }): ContractRoute[] =>
    contract ? [{ ...it, contract }] : [],
  );
  assertDistinct(contracts);
  const routes = routesOf(candidates, owner);
  const byType = routes.some(({ type }) => type !== undefined) || contracts.some((it) => it.contract.name);
  const chosenByPayload = new WeakMap<Delivery, Endpoint>();

  function choose(delivery: Delivery): MaybePromise<Endpoint> {
    delivery.assertReadable();
    const type = byType ? typeOf(delivery) : undefined;
    const { exchange, routingKey } = delivery.history;
    const { properties } = delivery.content;
    // Spring puts a class's name there unasked, so it says something only if it is a contract's name.
    const isTypeId = !properties.type && type === properties.headers?.[Header.typeId];
    const isName = isTypeId ? contracts.some(({ contract }) => contract.name === type) : type !== '';
    const message = { exchange, routingKey, type: isName ? type : undefined, headers: properties.headers };
    const { found, addressed } = contracts.length > 0 ? matchContracts(contracts, message) : NO_CONTRACT;
    const route =
      addressed && found.length > 0
        ? undefined
        : routes.find(
            (it) =>
              (it.type === undefined || it.type === type) &&
              (it.key === undefined || matchesTopic(it.key, routingKey)),
          );
    if (route && (found.length === 0 || (route.type ?? route.key) !== undefined)) return route.endpoint;
    if (found[0] && found.length === 1 && !route) return found[0].endpoint;
    if (found.length > 0) {
      return (
        chosenByPayload.get(delivery) ??
        chooseByPayload(found, delivery, route?.endpoint).then(
          (it) => (chosenByPayload.set(delivery, it), it),
        )
      );
    }
    if (contracts.length > 0) throw noContract(contracts, owner, message);
    throw invalidMessage(
      `No @RabbitHandler of ${owner} matches the type ${JSON.stringify(type ?? null)} and the key "${routingKey}". Add one, or one with isDefault.`,
    );
  }

  return {
    choose,
    invoke: (delivery, attempt) => {
      let chosen: MaybePromise<Endpoint>;
      try {
        chosen = choose(delivery);
      } catch (error) {
        return failedForGood(error);
      }
      if (!isThenable(chosen)) return chosen.invoke(delivery, attempt);
      return (chosen as Promise<Endpoint>)
        .then((it) => callWhenFree(delivery, attempt, () => it.invoke(delivery, attempt)), failedForGood)
        .catch(failed);
    },
    validation: () => validationAmong(candidates, owner),
    destinations: [...new Set(candidates.flatMap(({ endpoint }) => endpoint.destinations ?? []))],
    sendTo: candidates.some(({ endpoint }) => endpoint.sendTo)
      ? (it) => (choose(it) as Endpoint).sendTo?.(it)
      : undefined,
    handlers: candidates.flatMap(({ endpoint, contract, options: { type, key } }) =>
      (endpoint.handlers ?? []).map((it) => ({ ...it, contract, type, key })),
    ),
  };
}

/** The endpoint of one handler that takes several contracts, or one. Since it is one handler, it can take batches. */
export function dispatchAmongContracts(routes: readonly ContractRoute[], owner: string): Endpoint {
  const endpoint = dispatchAmong(
    routes.map((it) => ({ ...it, options: {} })),
    owner,
  );
  return {
    ...endpoint,
    readMember: (delivery) => andThen(endpoint.choose(delivery), (it) => it.readMember?.(delivery)),
    validation: () =>
      routes.map((it) => `${it.endpoint.validation?.()}, by the contract ${titleOf(it.contract)}`).join('; '),
  };
}

function typeOf({ content, source }: Delivery): unknown {
  const { type, headers } = content.properties;
  return source.converter.typeOf?.(inflated(content)) ?? type ?? headers?.[Header.typeId];
}

/** The handlers, grouped by their validation. Those with none come first, since a long line is cut. */
function validationAmong(candidates: readonly Candidate[], owner: string): string {
  const groups = new Map<string, string[]>();
  for (const { name, endpoint } of candidates) {
    const validation = endpoint.validation?.() ?? 'none';
    groups.set(validation, [...(groups.get(validation) ?? []), name.replace(`${owner}.`, '')]);
  }
  return Array.from(groups, ([validation, names]) => `${validation} (${names.join(', ')})`)
    .sort((a, b) => Number(b.startsWith('none')) - Number(a.startsWith('none')))
    .join('; ');
}

/** Types before keys, exact keys before patterns, the default last; otherwise in the order of the methods. */
function routesOf(candidates: readonly Candidate[], owner: string): Route[] {
  if (candidates.length === 0)
    throw invalidOptions(`${owner} is a @RabbitListener, but has no @RabbitHandler method.`);
  const routes = new Map<string, Route>();
  for (const { name, endpoint, options, contract } of candidates) {
    const selective = options.type !== undefined || options.key !== undefined;
    if (contract && (selective || options.isDefault))
      throw invalidOptions(
        `The @RabbitHandler on ${name} has a contract, so it takes no type, key or isDefault.`,
      );
    if (contract) continue;
    if (!selective && !options.isDefault)
      throw invalidOptions(
        `The @RabbitHandler on ${name} needs a type, a key or isDefault, or else a contract.`,
      );
    const selectors = selective
      ? [options.type].flat().flatMap((type) => [options.key].flat().map((key) => ({ type, key })))
      : [];
    for (const selector of options.isDefault ? [...selectors, {}] : selectors) {
      const other = routes.get(JSON.stringify(selector));
      if (other)
        throw invalidOptions(
          `${other.name} and ${name} handle the same messages. Give each its own type or key.`,
        );
      routes.set(JSON.stringify(selector), { ...selector, name, endpoint });
    }
  }
  const rank = ({ type, key }: Route): number =>
    (type === undefined ? 3 : 0) + (key === undefined ? 2 : /[*#]/.test(key) ? 1 : 0);
  return [...routes.values()].sort((a, b) => rank(a) - rank(b));
}
