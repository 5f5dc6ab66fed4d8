import 'reflect-metadata';
import type { PipeTransform, Type } from '@nestjs/common';
import type { HandlerOptions } from '../listener/endpoint/dispatch.js';
import type { Destination } from '../listener/endpoint/endpoint.js';
import type { PayloadTarget } from '../message/payload/payload-binding.js';
import type { ListenerOptions } from '../broker/options/listener-options.js';
import { invalidOptions } from '../support/errors.js';
import { sharedByCopies } from './injectables.js';

export type Pipe = PipeTransform | Type<PipeTransform>;

export type ParameterSource =
  { source: 'payload'; target: PayloadTarget } | { source: 'header'; name?: string } | { source: 'context' };

export type ParameterMetadata = ParameterSource & { index: number; pipes: Pipe[] };

interface Recorded {
  listener: ListenerOptions;
  handler: HandlerOptions;
  declaration: { connection?: string };
  sendTo: Destination;
  parameter: ParameterMetadata;
}

// Kept on the class and the method's name, so that a decorator that wraps the method does not lose it.

export function record<K extends keyof Recorded>(
  kind: K,
  value: Recorded[K],
  target: object,
  method?: string | symbol,
): void {
  // A standard decorator gets a context object here, and what it recorded would never be found.
  if (typeof method === 'object') {
    throw invalidOptions(
      'The decorators of nestjs-warren need "experimentalDecorators" in the tsconfig that covers this file.',
    );
  }
  const key = `nestjs-warren:${kind}`;
  const earlier = (Reflect.getOwnMetadata(key, target, method as string) ?? []) as Recorded[K][];
  Reflect.defineMetadata(key, [value, ...earlier], target, method as string);
}

export function recorded<K extends keyof Recorded>(kind: K, target: object, method?: string): Recorded[K][] {
  return (Reflect.getMetadata(`nestjs-warren:${kind}`, target, method as string) ?? []) as Recorded[K][];
}

/** Every loaded class with a `@RabbitListener`, whether or not an app provides it. */
export const listenerClasses = sharedByCopies('listener classes', new Set<Type>());
