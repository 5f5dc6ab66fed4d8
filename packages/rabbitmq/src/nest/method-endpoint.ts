import type { Type } from '@nestjs/common';
import type { ApplicationConfig, ContextId } from '@nestjs/core';
import type { MessageContract } from '../contract/message-contract.js';
import { failed, type Handle } from '../delivery/step.js';
import type { Endpoint } from '../listener/endpoint/endpoint.js';
import { contextOf, functionEndpoint, validationOf } from '../listener/endpoint/invocation.js';
import { checkingResults } from '../listener/endpoint/result-check.js';
import type { ListenerOptions } from '../broker/options/listener-options.js';
import { callEnhanced, type Target } from './enhanced-call.js';
import { HandlerHost } from './handler-host.js';
import { enhancersOn, type Component, type Method } from './internals.js';
import { recorded } from './metadata.js';
import { argumentFor, readSignature, type Signature } from './parameters.js';

interface Handler {
  component: Component;
  name: string;
  signature: Signature;
}

/** The endpoint of a handler method. `globals` is given if app-wide enhancers run on it. */
export async function methodEndpoint(
  component: Component,
  name: string,
  listener: ListenerOptions,
  globals: ApplicationConfig | undefined,
  contract?: MessageContract,
): Promise<Endpoint> {
  const type = component.type as Type;
  const method = (type.prototype as Record<string, Method>)[name] as Method;
  const signature = readSignature(type, name, listener, contract);
  const { parameters, target, list } = signature;
  const own = enhancersOn(type, method);
  const enhancers = [...Object.values(own).flat(), ...parameters.flatMap(({ pipes }) => pipes)];
  const enhanced = globals || enhancers.length > 0 || parameters.some(({ source }) => source === 'custom');
  const host =
    enhanced || component.scoped
      ? await HandlerHost.create({ component, name, method, enhancers, globals })
      : undefined;

  const handler = { component, name, signature };
  const plain = functionEndpoint(plainCall(handler), target, list);
  const hasPipes = (): boolean =>
    own.pipes.length > 0 ||
    parameters.some(({ source, pipes }) => source === 'payload' && pipes.length > 0) ||
    (!!globals && [...globals.getGlobalPipes(), ...globals.getGlobalRequestPipes()].length > 0);
  const [address] = recorded('sendTo', type.prototype as object, name);
  const endpoint: Endpoint = {
    ...plain,
    invoke: host ? enhancedInvocation(handler, host) : plain.invoke,
    validation: () => validationOf(target, hasPipes()),
    sendTo: address && (() => address),
    destinations: address && [address],
  };
  return checkingResults(endpoint, contract);
}

function plainCall({ component, name, signature }: Handler): (payload: unknown, context: object) => unknown {
  const { parameters } = signature;
  const bare = parameters.length === 2 && parameters[0]?.source === 'payload' && parameters[1]?.index === 1;
  const instance = component.instance as Record<string, Method>;
  return (payload, context) => {
    // Looked up for each call, so that a test's spy on the instance is the one that runs.
    const method = instance[name] as Method;
    if (bare) return method.call(instance, payload, context);
    const values: unknown[] = [];
    for (const parameter of parameters) values[parameter.index] = argumentFor(parameter, payload, context);
    return method.apply(instance, values);
  };
}

function enhancedInvocation({ component, name, signature }: Handler, host: HandlerHost): Handle {
  const targetOf = ({ instance, scope }: { instance: object; scope?: ContextId }): Target => ({
    instance,
    name,
    signature,
    enhancers: host.enhancers(instance, scope),
  });
  let singleton: Target | undefined;
  return async (delivery, attempt) => {
    const context = contextOf(delivery, attempt);
    try {
      // At the first message, because app.useGlobalGuards() and the like may be called after discovery.
      const target = host.scoped
        ? targetOf(await host.openScope(context as object))
        : (singleton ??= targetOf({ instance: component.instance as object }));
      return await callEnhanced(target, delivery, attempt, context);
    } catch (error) {
      return failed(error);
    }
  };
}
