import { MetadataScanner, type ApplicationConfig } from '@nestjs/core';
import { z } from 'zod';
import type { Broker } from '../broker/broker.js';
import type { Brokers } from '../broker/brokers.js';
import { contractsSchema, isContract, titleOf, type MessageContract } from '../contract/message-contract.js';
import type { Containers } from '../listener/containers.js';
import { assertContractIsSet, assertContractsFit, contractsOf } from '../listener/plan/contract-bindings.js';
import { dispatchAmong, dispatchAmongContracts } from '../listener/endpoint/dispatch.js';
import type { Endpoint } from '../listener/endpoint/endpoint.js';
import { layerListener, type LayeredListener } from '../listener/plan/layers.js';
import type { ListenerOptions } from '../broker/options/listener-options.js';
import { invalidOptions } from '../support/errors.js';
import { parseOptions } from '../support/option-schemas.js';
import { isDeclarable, isUnfinished, valuesAmong } from '../topology/declarable.js';
import type { Component, Method } from './internals.js';
import { globalsOf } from './global-enhancers.js';
import { recorded } from './metadata.js';
import { methodEndpoint } from './method-endpoint.js';
import { checkHiddenListeners } from './hidden-listeners.js';

interface Found {
  listener: LayeredListener;
  endpoint: Endpoint;
  broker: Broker;
}

const names = z.union([z.string(), z.array(z.string()).min(1)], 'expected a string or a list of them');
const handlerSchema = z
  .strictObject({ contract: contractsSchema, type: names, key: names, isDefault: z.boolean() })
  .partial();

/** Finds the app's declarations and listeners in its providers and controllers. */
export class Explorer {
  private readonly scanner = new MetadataScanner();
  private readonly found: Found[] = [];

  constructor(
    private readonly brokers: Brokers,
    private readonly config: ApplicationConfig,
  ) {}

  async explore(components: readonly Component[], containers: Containers): Promise<void> {
    const seen = new Set<unknown>();
    for (const component of components) {
      const { instance } = component;
      if (instance && seen.has(instance)) continue;
      seen.add(instance);
      const provided: unknown[] = Array.isArray(instance) ? instance.flat() : [instance];
      const values = provided.filter(isDeclarable);
      const origin = `the provider ${component.name}`;
      if (provided.some(isUnfinished)) throw unfinished(`The provider ${component.name}`);
      if (values.length > 0) this.brokers.get(undefined, origin).topology.add(values, origin);
      else await this.exploreClass(component);
    }
    checkHiddenListeners(components);
    // Only now is it known how each queue is defined, wherever that was said.
    for (const { listener, endpoint, broker } of this.found) {
      assertContractsFit(listener, broker.topology);
      containers.add(listener, endpoint, broker);
    }
  }

  private async exploreClass(component: Component): Promise<void> {
    const { type } = component;
    if (!type) return;
    const prototype = type.prototype as object;
    const methods = this.scanner.getAllMethodNames(prototype);
    const endpointOf = (
      method: string,
      options: ListenerOptions,
      broker: Broker,
      contract?: MessageContract,
    ): Promise<Endpoint> =>
      methodEndpoint(
        component,
        method,
        options,
        globalsOf(this.config, broker.options.globalEnhancers),
        contract,
      );

    for (const method of methods) {
      const origin = `${type.name}.${method}`;
      for (const { connection } of recorded('declaration', prototype, method)) {
        await this.declare(component, method, `${origin}()`, connection);
      }
      for (const options of recorded('listener', prototype, method)) {
        await this.listen(options, origin, async (broker) => {
          const routes = contractsOf(options).map(async (contract) => ({
            name: origin,
            contract,
            endpoint: await endpointOf(method, options, broker, contract),
          }));
          if (routes.length === 0) return endpointOf(method, options, broker);
          return dispatchAmongContracts(await Promise.all(routes), origin);
        });
      }
    }

    const handlers = methods.flatMap((method) =>
      recorded('handler', prototype, method).flatMap((given) => {
        const name = `${type.name}.${method}`;
        const owner = `The @RabbitHandler on ${name}`;
        const options = parseOptions(handlerSchema, given, owner);
        assertContractIsSet(options, owner);
        return (options.contract ?? [undefined]).map((contract) => ({ method, name, options, contract }));
      }),
    );
    const classListeners = recorded('listener', type);
    if (handlers[0] && classListeners.length === 0) {
      throw invalidOptions(
        `${handlers[0].name} is a @RabbitHandler, but its class has no @RabbitListener. Add one.`,
      );
    }
    const handled = handlers.flatMap(({ contract }) => contract ?? []);
    for (const options of classListeners) {
      await this.listen(withContracts(options, handled, type.name), type.name, async (broker) => {
        const candidates = handlers.map(async (it) => ({
          ...it,
          endpoint: await endpointOf(it.method, options, broker, it.contract),
        }));
        return dispatchAmong(await Promise.all(candidates), type.name);
      });
    }
  }

  private async declare(
    component: Component,
    method: string,
    origin: string,
    connection?: string,
  ): Promise<void> {
    if (component.scoped)
      throw invalidOptions(`${origin} is a @Declare() method of a scoped provider. Move it to a singleton.`);
    const values = [await ((component.instance as Record<string, Method>)[method] as Method)()].flat(
      Infinity,
    );
    if (!values.every(isDeclarable)) throw unfinished(origin);
    this.brokers.get(connection, origin).topology.add(values, origin);
  }

  private async listen(
    options: ListenerOptions,
    origin: string,
    endpointOn: (broker: Broker) => Promise<Endpoint>,
  ): Promise<void> {
    const broker = this.brokers.get(options?.connection, origin);
    const listeners = layerListener(options, origin, broker.options);
    const endpoint = await endpointOn(broker);
    const exchanges = (endpoint.destinations ?? []).map(({ contract }) => contract?.exchange);
    broker.topology.add(valuesAmong(...exchanges), `the @SendTo of ${origin}`);
    for (const listener of listeners) {
      broker.topology.add(listener.declarables, `the listener ${origin}`);
      this.found.push({ listener, endpoint, broker });
    }
  }
}

/** A class's listener has the contracts of its handlers, whether or not it lists them. */
function withContracts(
  options: ListenerOptions,
  handled: MessageContract[],
  origin: string,
): ListenerOptions {
  const listed = contractsOf(options ?? {});
  const unhandled = listed.find((it) => isContract(it) && !handled.includes(it));
  if (unhandled) {
    throw invalidOptions(
      `${origin} has the contract ${titleOf(unhandled)}, but no handler for it. Add a @RabbitHandler({ contract }).`,
    );
  }
  return handled.length > 0 ? { ...options, contract: [...listed, ...handled] } : options;
}

function unfinished(origin: string): Error {
  return invalidOptions(
    `${origin} must give queues, exchanges or bindings. Is .build() or .with(key) missing?`,
  );
}
