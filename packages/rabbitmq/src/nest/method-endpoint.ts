import type { Type } from '@nestjs/common';
import type { ApplicationConfig } from '@nestjs/core';
import { failed, type Handle } from '../delivery/step.js';
import type { Endpoint } from '../listener/endpoint.js';
import { contextOf, functionEndpoint } from '../listener/invocation.js';
import type { ListenerOptions } from '../options/listener-options.js';
import { invalidOptions } from '../support/errors.js';
import { callEnhanced, type Target } from './enhanced-call.js';
import { Component, type Method } from './internals.js';
import { recorded } from './metadata.js';
import { argumentFor, readSignature } from './parameters.js';

/** The endpoint of a handler method. `globals` is given if app-wide enhancers run on it. */
export function methodEndpoint(
  component: Component,
  name: string,
  listener: ListenerOptions,
  globals: ApplicationConfig | undefined,
): Endpoint {
  const instance = component.instance as Record<string, Method>;
  const type = instance.constructor as Type;
  const method = (type.prototype as Record<string, Method>)[name] as Method;
  const signature = readSignature(type, name, listener);
  const { parameters, target, list } = signature;

  // Looked up for each call, so that a test's spy on the instance is the one that runs.
  const bare = parameters.length === 2 && parameters[0]?.source === 'payload' && parameters[1]?.index === 1;
  const call = bare
    ? (payload: unknown, context: unknown): unknown => (instance[name] as Method)(payload, context)
    : (payload: unknown, context: unknown): unknown => {
        const values: unknown[] = [];
        for (const parameter of parameters)
          values[parameter.index] = argumentFor(parameter, payload, context);
        return (instance[name] as Method)(...values);
      };
  const [address] = recorded('sendTo', type.prototype as object, name);
  const plain: Endpoint = {
    ...functionEndpoint(call, target, list),
    sendTo: address && (() => address),
    destinations: address && [address],
  };

  const scoped = (globals && component.adoptScopedGlobalEnhancers(globals)) || component.scoped;
  const own = [...Component.enhancersOn(type, method), ...parameters.flatMap(({ pipes }) => pipes)];
  const skipped = own.find((it) => !component.canCreate(it)) as Type | undefined;
  if (skipped) {
    throw invalidOptions(
      `Nest would skip ${skipped.name} on ${type.name}.${name}. Provide ${type.name} as a class, or pass an instance of ${skipped.name}.`,
    );
  }
  const enhanced = own.length > 0 || parameters.some(({ source }) => source === 'custom');
  if (!scoped && !globals && !enhanced) return plain;

  let singleton: Target | undefined;
  const targetOf = (owner: object, enhancers: Target['enhancers']): Target => ({
    instance: owner,
    name,
    signature,
    enhancers,
  });
  const invokeSingleton: Handle = (delivery) => {
    // Late, because app.useGlobalGuards() and the like may be called after discovery.
    singleton ??= targetOf(instance, component.enhancers(instance, method, globals));
    return callEnhanced(singleton, delivery, contextOf(delivery));
  };
  const invokeScoped: Handle = async (delivery) => {
    const context = contextOf(delivery);
    try {
      const { instance: owner, scope } = await component.openScope(context);
      return await callEnhanced(
        targetOf(owner, component.enhancers(owner, method, globals, scope)),
        delivery,
        context,
      );
    } catch (error) {
      return failed(error);
    }
  };
  return { ...plain, invoke: scoped ? invokeScoped : invokeSingleton };
}
