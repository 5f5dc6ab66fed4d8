import type { Type } from '@nestjs/common';
import type { ApplicationConfig, ContextId } from '@nestjs/core';
import { failed, type Handle } from '../delivery/step.js';
import type { Endpoint } from '../listener/endpoint.js';
import { contextOf, functionEndpoint } from '../listener/invocation.js';
import type { ListenerOptions } from '../options/listener-options.js';
import { invalidOptions } from '../support/errors.js';
import { callEnhanced, type Target } from './enhanced-call.js';
import { Component, type Method } from './internals.js';
import { recorded } from './metadata.js';
import { argumentFor, readSignature, type Signature } from './parameters.js';

interface Handler {
  component: Component;
  name: string;
  method: Method;
  signature: Signature;
  /** Whether each message needs a request scope. */
  scoped: boolean;
}

/** The endpoint of a handler method. `globals` is given if app-wide enhancers run on it. */
export function methodEndpoint(
  component: Component,
  name: string,
  listener: ListenerOptions,
  globals: ApplicationConfig | undefined,
): Endpoint {
  const type = (component.instance as object).constructor as Type;
  const method = (type.prototype as Record<string, Method>)[name] as Method;
  const signature = readSignature(type, name, listener);
  const { parameters, target, list } = signature;
  const scoped = (globals && component.adoptScopedGlobalEnhancers(globals)) || component.scoped;

  const enhancers = [...Component.enhancersOn(type, method), ...parameters.flatMap(({ pipes }) => pipes)];
  const skipped = enhancers.find((it) => !component.canCreate(it)) as Type | undefined;
  if (skipped) {
    throw invalidOptions(
      `Nest would skip ${skipped.name} on ${type.name}.${name}. Provide ${type.name} as a class, or pass an instance of ${skipped.name}.`,
    );
  }

  const handler = { component, name, method, signature, scoped };
  const plain = functionEndpoint(plainCall(handler), target, list);
  const enhanced = globals || enhancers.length > 0 || parameters.some(({ source }) => source === 'custom');
  const [address] = recorded('sendTo', type.prototype as object, name);
  return {
    invoke: enhanced ? enhancedInvocation(handler, globals) : plain.invoke,
    readMember: plain.readMember,
    sendTo: address && (() => address),
    destinations: address && [address],
  };
}

function plainCall({
  component,
  name,
  signature,
  scoped,
}: Handler): (payload: unknown, context: unknown) => unknown {
  const { parameters } = signature;
  const bare = parameters.length === 2 && parameters[0]?.source === 'payload' && parameters[1]?.index === 1;
  const callOn = (instance: unknown, payload: unknown, context: unknown): unknown => {
    // Looked up for each call, so that a test's spy on the instance is the one that runs.
    const method = (instance as Record<string, Method>)[name] as Method;
    if (bare) return method.call(instance, payload, context);
    const values: unknown[] = [];
    for (const parameter of parameters) values[parameter.index] = argumentFor(parameter, payload, context);
    return method.apply(instance, values);
  };
  if (scoped)
    return async (payload, context) =>
      callOn((await component.openScope(context)).instance, payload, context);
  const { instance } = component;
  return (payload, context) => callOn(instance, payload, context);
}

function enhancedInvocation(handler: Handler, globals: ApplicationConfig | undefined): Handle {
  const { component, name, method, signature, scoped } = handler;
  const targetOf = ({ instance, scope }: { instance: object; scope?: ContextId }): Target => ({
    instance,
    name,
    signature,
    enhancers: component.enhancers(instance, method, globals, scope),
  });
  let singleton: Target | undefined;
  return async (delivery) => {
    const context = contextOf(delivery);
    try {
      // At the first message, because app.useGlobalGuards() and the like may be called after discovery.
      const target = scoped
        ? targetOf(await component.openScope(context))
        : (singleton ??= targetOf({ instance: component.instance as object }));
      return await callEnhanced(target, delivery, context);
    } catch (error) {
      return failed(error);
    }
  };
}
