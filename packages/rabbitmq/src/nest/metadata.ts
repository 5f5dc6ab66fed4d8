import 'reflect-metadata';
import type { PipeTransform, Type } from '@nestjs/common';
import type { HandlerOptions } from '../listener/dispatch.js';
import type { Address } from '../message/message.js';
import type { PayloadTarget } from '../message/payload-binding.js';
import type { ListenerOptions } from '../options/listener-options.js';

export type Pipe = PipeTransform | Type<PipeTransform>;

export type ParameterMetadata = { index: number; pipes: Pipe[] } & (
  { source: 'payload'; target: PayloadTarget } | { source: 'header'; name?: string } | { source: 'context' }
);

interface Recorded {
  listener: ListenerOptions;
  handler: HandlerOptions;
  declaration: { connection?: string };
  sendTo: Address;
  parameter: ParameterMetadata;
}

// Kept on the class and the method's name, so that a decorator that wraps the method does not lose it.

export function record<K extends keyof Recorded>(
  kind: K,
  value: Recorded[K],
  target: object,
  method?: string | symbol,
): void {
  const key = `nestjs-warren:${kind}`;
  const earlier = (Reflect.getOwnMetadata(key, target, method as string) ?? []) as Recorded[K][];
  Reflect.defineMetadata(key, [value, ...earlier], target, method as string);
}

export function recorded<K extends keyof Recorded>(kind: K, target: object, method?: string): Recorded[K][] {
  return (Reflect.getMetadata(`nestjs-warren:${kind}`, target, method as string) ?? []) as Recorded[K][];
}
