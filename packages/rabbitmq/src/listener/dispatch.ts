import type { Delivery } from '../delivery/delivery.js';
import { failedForGood } from '../delivery/step.js';
import { inflated } from '../message/gzip.js';
import { Header } from '../message/headers.js';
import { invalidMessage, invalidOptions } from '../support/errors.js';
import { matchesTopic } from '../topology/routing.js';
import type { Endpoint } from './endpoint.js';

/** Which of a queue's messages a `@RabbitHandler` method gets. With both `type` and `key`, both must match. */
export interface HandlerOptions {
  /** The `type` property, or else Spring's `__TypeId__` header. */
  type?: string | readonly string[];
  /** A pattern for the original routing key, as on a topic exchange. */
  key?: string | readonly string[];
  /** Gets what no other handler matches. */
  isDefault?: boolean;
}

export interface Candidate {
  name: string;
  options: HandlerOptions;
  endpoint: Endpoint;
}

interface Route extends Omit<Candidate, 'options'> {
  type?: string;
  key?: string;
}

/** One endpoint that hands each delivery to the most specific of several. */
export function dispatchAmong(candidates: readonly Candidate[], owner: string): Endpoint {
  const routes = routesOf(candidates, owner);
  const byType = routes.some(({ type }) => type !== undefined);

  function select(delivery: Delivery): Endpoint {
    delivery.assertReadable();
    const type = byType ? typeOf(delivery) : undefined;
    const { routingKey } = delivery.history;
    const route = routes.find(
      (it) =>
        (it.type === undefined || it.type === type) &&
        (it.key === undefined || matchesTopic(it.key, routingKey)),
    );
    if (route) return route.endpoint;
    throw invalidMessage(
      `No @RabbitHandler of ${owner} matches the type ${JSON.stringify(type ?? null)} and the key "${routingKey}". Add one, or one with isDefault.`,
    );
  }

  return {
    invoke: (delivery, attempt) => {
      let endpoint: Endpoint;
      try {
        endpoint = select(delivery);
      } catch (error) {
        return failedForGood(error);
      }
      return endpoint.invoke(delivery, attempt);
    },
    validation: () => validationAmong(candidates, owner),
    destinations: candidates.flatMap(({ endpoint }) => endpoint.destinations ?? []),
    sendTo: routes.some(({ endpoint }) => endpoint.sendTo) ? (it) => select(it).sendTo?.(it) : undefined,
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
  for (const { name, endpoint, options } of candidates) {
    const selective = options.type !== undefined || options.key !== undefined;
    if (!selective && !options.isDefault)
      throw invalidOptions(`The @RabbitHandler on ${name} needs a type, a key or isDefault.`);
    const selectors = selective
      ? [options.type].flat().flatMap((type) => [options.key].flat().map((key) => ({ type, key })))
      : [];
    for (const selector of options.isDefault ? [...selectors, {}] : selectors) {
      const rival = routes.get(JSON.stringify(selector));
      if (rival)
        throw invalidOptions(
          `${rival.name} and ${name} handle the same messages. Give each its own type or key.`,
        );
      routes.set(JSON.stringify(selector), { ...selector, name, endpoint });
    }
  }
  const rank = ({ type, key }: Route): number =>
    (type === undefined ? 3 : 0) + (key === undefined ? 2 : /[*#]/.test(key) ? 1 : 0);
  return [...routes.values()].sort((a, b) => rank(a) - rank(b));
}
