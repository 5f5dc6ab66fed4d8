// Members that Nest does not promise are used only here, in handler-host.ts and in validation-pipe.ts. The package check runs them on each supported version.
import {
  createParamDecorator,
  UseFilters,
  UseGuards,
  UseInterceptors,
  UsePipes,
  type ExecutionContext,
  type Type,
} from '@nestjs/common';
import type { ModuleRef, ModulesContainer } from '@nestjs/core';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import type { Module } from '@nestjs/core/injector/module.js';
import { RabbitError } from '../support/errors.js';
import type { Pipe } from './metadata.js';

/** What `ExecutionContext.getType()` says in a listener's guards, interceptors and filters. */
export const RABBIT_CONTEXT_TYPE = 'rabbitmq';

/** Where one of Nest's decorators keeps its metadata. A key that we spelt out could be renamed, and guards skipped. */
function metadataKeyOf(decorate: (probe: Type) => void, method?: string): unknown {
  class Probe {}
  decorate(Probe);
  return Reflect.getOwnMetadataKeys(Probe, method as string)[0];
}

const ROUTE_ARGUMENTS = metadataKeyOf(
  (it) => createParamDecorator(() => {})()(it.prototype as object, 'm', 0),
  'm',
);
const ENHANCER_KEYS = {
  guards: metadataKeyOf(UseGuards()),
  interceptors: metadataKeyOf(UseInterceptors()),
  pipes: metadataKeyOf(UsePipes()),
  filters: metadataKeyOf(UseFilters()),
};

export type Method = (...args: unknown[]) => unknown;

export function unsupportedNest(missing: string, cause?: unknown): RabbitError {
  return new RabbitError(
    'INVALID_OPTIONS',
    `This version of @nestjs/core lacks ${missing}, which nestjs-warren needs. Upgrade nestjs-warren, or go back to the Nest version that worked.`,
    { cause },
  );
}

/** Fails the boot, where a missing member would otherwise fail each message or be read as undefined. */
export function requireMembers(owner: string, object: object | undefined, members: readonly string[]): void {
  const missing = members.find((member) => !(member in (object ?? {})));
  if (missing) throw unsupportedNest(`${owner}.${missing}`);
}

/** Makes a module's boot hooks run before, or after, those of all others. Its shutdown hooks run the other way round. */
export function placeHooks(modules: ModulesContainer, type: Type, place: 'first' | 'last'): void {
  const rank = place === 'first' ? Infinity : -1;
  for (const module of modules.values()) {
    requireMembers('Module', module, ['metatype', 'distance', 'providers', 'controllers']);
    // Nest 11 sorts by distance; Nest 12 by hooksPriority first.
    if (module.metatype === type) Object.assign(module, { distance: rank, hooksPriority: rank });
  }
}

/** A parameter made by `createParamDecorator`. */
export interface CustomParameter {
  index: number;
  data?: string;
  pipes: Pipe[];
  factory(data: unknown, context: ExecutionContext): unknown;
}

/** Nest creates the pipe classes that it finds among a method's route arguments, and no others. */
export function announcePipes(prototype: object, method: string, index: number, pipes: Pipe[]): void {
  const all = Reflect.getMetadata(ROUTE_ARGUMENTS, prototype.constructor, method) as object | undefined;
  const entry = { [`${RABBIT_CONTEXT_TYPE}:${index}`]: { index, pipes } };
  Reflect.defineMetadata(ROUTE_ARGUMENTS, { ...all, ...entry }, prototype.constructor, method);
}

export function customParameters(type: Type, method: string): CustomParameter[] {
  const all = (Reflect.getMetadata(ROUTE_ARGUMENTS, type, method) ?? {}) as Record<string, CustomParameter>;
  return Object.values(all).filter((parameter) => 'factory' in parameter);
}

/** The enhancers on a method and its class, by kind. */
export function enhancersOn(type: Type, method: Method): Record<keyof typeof ENHANCER_KEYS, unknown[]> {
  const read = (key: unknown): unknown[] =>
    [type, method].flatMap((it) => (Reflect.getMetadata(key, it) ?? []) as unknown[]);
  const { guards, interceptors, pipes, filters } = ENHANCER_KEYS;
  return {
    guards: read(guards),
    interceptors: read(interceptors),
    pipes: read(pipes),
    filters: read(filters),
  };
}

/** Whether each message needs an instance of its own. */
export function isScoped(wrapper: InstanceWrapper): boolean {
  return wrapper.isTransient || !wrapper.isDependencyTreeStatic();
}

const WRAPPER_MEMBERS = [
  'token',
  'instance',
  'isAlias',
  'isFactory',
  'isTransient',
  'isDependencyTreeStatic',
];

/** A provider or a controller, as Nest's container holds it. */
export class Component {
  private constructor(
    readonly wrapper: InstanceWrapper,
    readonly module: Module,
    readonly moduleRef: ModuleRef,
  ) {
    requireMembers('InstanceWrapper', wrapper, WRAPPER_MEMBERS);
  }

  /** Those of all modules, or of those after the first `skip`. */
  static all(modules: ModulesContainer, moduleRef: ModuleRef, skip = 0): Component[] {
    return [...modules.values()]
      .slice(skip)
      .flatMap((module) =>
        [...module.providers.values(), ...module.controllers.values()]
          .filter((wrapper) => !wrapper.isAlias)
          .map((wrapper) => new Component(wrapper as InstanceWrapper, module, moduleRef)),
      );
  }

  get token(): unknown {
    return this.wrapper.token;
  }

  get name(): string {
    return String(this.wrapper.name);
  }

  /** For a scoped class, only an object with its prototype. For a scoped factory, nothing. */
  get instance(): unknown {
    return this.wrapper.instance;
  }

  get scoped(): boolean {
    return isScoped(this.wrapper);
  }

  /** Its `useFactory`, if it has one. */
  get factory(): Method | undefined {
    return this.wrapper.isFactory ? (this.wrapper.metatype as Method) : undefined;
  }

  /** The class of its instances. A scoped factory has made none yet, so its token has to say. */
  get type(): Type | undefined {
    const { instance } = this;
    const prototype = (typeof instance === 'object' && instance ? Object.getPrototypeOf(instance) : null) as
      object | null;
    const type = this.factory && this.scoped ? this.token : prototype?.constructor;
    return typeof type === 'function' && type.prototype ? (type as Type) : undefined;
  }
}
