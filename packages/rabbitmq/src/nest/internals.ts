// Every use of a member that Nest does not promise is in this file. The package's tests run it on each supported version.
import type { ExecutionContext, PipeTransform, Type } from '@nestjs/common';
import {
  ContextIdFactory,
  type ApplicationConfig,
  type ModuleRef,
  type ModulesContainer,
  type NestContainer,
} from '@nestjs/core';
import { ExternalExceptionFilterContext } from '@nestjs/core/exceptions/external-exception-filter-context.js';
import { GuardsConsumer } from '@nestjs/core/guards/guards-consumer.js';
import { GuardsContextCreator } from '@nestjs/core/guards/guards-context-creator.js';
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js';
import { Injector } from '@nestjs/core/injector/injector.js';
import type { ContextId, InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import type { Module } from '@nestjs/core/injector/module.js';
import { InterceptorsConsumer } from '@nestjs/core/interceptors/interceptors-consumer.js';
import { InterceptorsContextCreator } from '@nestjs/core/interceptors/interceptors-context-creator.js';
import { PipesContextCreator } from '@nestjs/core/pipes/pipes-context-creator.js';
import type { Pipe } from './metadata.js';

/** What `ExecutionContext.getType()` says in a listener's guards, interceptors and filters. */
export const RABBIT_CONTEXT_TYPE = 'rabbitmq';

const ROUTE_ARGUMENTS = '__routeArguments__';

export type Method = (...args: unknown[]) => unknown;

/** Makes a module's boot hooks run before, or after, those of all others. Its shutdown hooks run the other way round. */
export function placeHooks(modules: ModulesContainer, type: Type, place: 'first' | 'last'): void {
  const rank = place === 'first' ? Infinity : -1;
  for (const module of modules.values()) {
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

/** The guards, interceptors, pipes and filters of one method of one instance. */
export interface Enhancers {
  context(args: unknown[]): ExecutionContext;
  canActivate(args: unknown[]): Promise<boolean>;
  intercept(args: unknown[], next: () => Promise<unknown>): Promise<unknown>;
  /** The method's pipes, and then a parameter's own. */
  pipes(own: Pipe[]): PipeTransform[];
  /** Calls the filter that catches `error`, if there is one. */
  filter(error: unknown, args: unknown[]): unknown;
}

/** A provider or a controller, as Nest's container holds it. */
export class Component {
  private readonly container: NestContainer;
  private readonly injector = new Injector();

  private constructor(
    private readonly wrapper: InstanceWrapper,
    private readonly module: Module,
    private readonly moduleRef: ModuleRef,
  ) {
    this.container = (moduleRef as unknown as { container: NestContainer }).container;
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

  /** For a scoped component, only an object with its prototype. */
  get instance(): unknown {
    return this.wrapper.instance;
  }

  /** Whether each message needs an instance of its own. */
  get scoped(): boolean {
    return this.wrapper.isTransient || !this.wrapper.isDependencyTreeStatic();
  }

  /** The guards, interceptors, pipes and filters on a method and its class. */
  static enhancersOn(type: Type, method: Method): unknown[] {
    const keys = ['__guards__', '__interceptors__', '__pipes__', '__exceptionFilters__'];
    return keys.flatMap((key) =>
      [type, method].flatMap((it) => (Reflect.getMetadata(key, it) ?? []) as unknown[]),
    );
  }

  /** Nest silently skips an enhancer class that it has not found while scanning the component's module. */
  canCreate(enhancer: unknown): boolean {
    return typeof enhancer !== 'function' || this.module.injectables.has(enhancer);
  }

  /** Nest does this for controllers only. Says whether there are any, as each message then needs a scope. */
  adoptScopedGlobalEnhancers(config: ApplicationConfig): boolean {
    const enhancers = [
      ...config.getGlobalRequestGuards(),
      ...config.getGlobalRequestInterceptors(),
      ...config.getGlobalRequestPipes(),
      ...config.getGlobalRequestFilters(),
    ];
    for (const enhancer of enhancers) this.wrapper.addEnhancerMetadata(enhancer);
    return enhancers.length > 0;
  }

  /** Makes the instance for one message, with `request` as its `REQUEST`. */
  async openScope(request: unknown): Promise<{ instance: object; scope: ContextId }> {
    const { wrapper, module } = this;
    const scope = ContextIdFactory.create();
    this.moduleRef.registerRequestByContextId(request, scope);
    const collection =
      module.providers.get(wrapper.token) === wrapper ? module.providers : module.controllers;
    const instance = await this.injector.loadPerContext<object>(
      wrapper.instance as object,
      module,
      collection,
      scope,
      wrapper,
    );
    return { instance, scope };
  }

  /** Without `globals`, only those on the method and its class. */
  enhancers(
    instance: object,
    method: Method,
    globals: ApplicationConfig | undefined,
    scope?: ContextId,
  ): Enhancers {
    const { container } = this;
    const inquirer = scope && this.wrapper.id;
    const where = [instance, method as () => never, this.module.token, scope, inquirer] as const;
    const guards = new GuardsContextCreator(container, globals).create(...where);
    const interceptors = new InterceptorsContextCreator(container, globals).create(...where);
    const filters = new ExternalExceptionFilterContext(container, globals).create(...where);
    const pipesCreator = new PipesContextCreator(container, globals);
    const pipes = pipesCreator.create(...where);
    const context = (args: unknown[]): ExecutionContextHost => {
      const host = new ExecutionContextHost(args, instance.constructor as Type, method);
      host.setType(RABBIT_CONTEXT_TYPE);
      return host;
    };
    return {
      context,
      canActivate: async (args) =>
        new GuardsConsumer().tryActivate(guards, args, instance, method, RABBIT_CONTEXT_TYPE),
      intercept: async (args, next) =>
        new InterceptorsConsumer().intercept(interceptors, args, instance, method, next, RABBIT_CONTEXT_TYPE),
      pipes: (own) => [
        ...pipes,
        ...pipesCreator.createConcreteContext<Pipe[], PipeTransform[]>(own, scope, inquirer),
      ],
      filter: (error, args) => filters.invokeCustomFilters(error, context(args)),
    };
  }
}
