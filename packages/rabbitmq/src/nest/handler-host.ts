import { Scope, type ExecutionContext, type PipeTransform, type Type } from '@nestjs/common';
import { ContextIdFactory, type ApplicationConfig, type ContextId, type NestContainer } from '@nestjs/core';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import { invalidOptions, messageOf } from '../support/errors.js';
import {
  isScoped,
  RABBIT_CONTEXT_TYPE,
  requireMembers,
  unsupportedNest,
  type Component,
  type Method,
} from './internals.js';
import type { Pipe } from './metadata.js';
import type * as PrivateModules from './private-modules.js';

type Nest = typeof PrivateModules;

/** The methods that we call on each private class. */
const METHODS = {
  ExternalExceptionFilterContext: ['create'],
  GuardsConsumer: ['tryActivate'],
  GuardsContextCreator: ['create'],
  ExecutionContextHost: ['setType'],
  Injector: ['loadPerContext', 'loadEnhancersPerContext'],
  InstanceWrapper: ['id', 'addEnhancerMetadata', 'isDependencyTreeDurable'],
  InterceptorsConsumer: ['intercept'],
  InterceptorsContextCreator: ['create'],
  PipesContextCreator: ['create', 'createConcreteContext'],
} satisfies Record<Exclude<keyof Nest, 'REQUEST_CONTEXT_ID'>, string[]>;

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

/** A handler method, and the enhancers that run on it. `globals` is given if app-wide ones do. */
interface HostedHandler {
  component: Component;
  name: string;
  method: Method;
  enhancers: unknown[];
  globals?: ApplicationConfig;
}

/** Gives a handler what Nest gives a controller's method: a request scope, and enhancers. */
export class HandlerHost {
  /** Whether each message needs a request scope. */
  readonly scoped: boolean;
  private readonly durable: boolean;
  private readonly container: NestContainer;
  private readonly injector: PrivateModules.Injector;
  /** Asks for the scoped enhancers. Adding them to the component's own wrapper would end its life as a singleton. */
  private readonly inquirer: InstanceWrapper;

  private constructor(
    private readonly nest: Nest,
    private readonly handler: HostedHandler,
  ) {
    const { wrapper, module, moduleRef, instance } = handler.component;
    requireMembers('ModuleRef', moduleRef, ['container']);
    requireMembers('Module', module, ['token', 'injectables']);
    this.container = (moduleRef as unknown as { container: NestContainer }).container;
    this.injector = new nest.Injector();
    this.inquirer = new nest.InstanceWrapper({ scope: Scope.REQUEST, host: module, instance });
    const enhancers = this.enhancerWrappers().filter(isScoped);
    for (const enhancer of enhancers) this.inquirer.addEnhancerMetadata(enhancer);
    const parts = [wrapper, ...enhancers].filter(isScoped);
    this.scoped = parts.length > 0;
    this.durable = parts.every((it) => it.isDependencyTreeDurable());
  }

  static async create(handler: HostedHandler): Promise<HandlerHost> {
    const nest = await import('./private-modules.js').catch((cause: unknown) => {
      throw unsupportedNest(`a module (${messageOf(cause)})`, cause);
    });
    if (!nest.REQUEST_CONTEXT_ID) throw unsupportedNest('REQUEST_CONTEXT_ID');
    for (const [name, methods] of Object.entries(METHODS)) {
      requireMembers(name, nest[name as keyof typeof METHODS]?.prototype, methods);
    }
    const host = new HandlerHost(nest, handler);
    const filters = new nest.ExternalExceptionFilterContext(host.container);
    requireMembers(
      'ExternalExceptionsHandler',
      filters.create({}, () => {}, ''),
      ['invokeCustomFilters'],
    );
    return host;
  }

  /** Opens the scope of one message as @nestjs/microservices does, so that a `ContextIdStrategy` has its say. */
  async openScope(request: object): Promise<{ instance: object; scope: ContextId }> {
    const { wrapper, module, moduleRef, instance: singleton, scoped } = this.handler.component;
    const scope = ContextIdFactory.getByRequest(request);
    Object.defineProperty(request, this.nest.REQUEST_CONTEXT_ID, { value: scope });
    // A durable provider outlives this message, so it gets only the strategy's payload.
    const provided = this.durable ? scope.payload : Object.assign(request, scope.payload);
    moduleRef.registerRequestByContextId(provided, scope);

    const collection =
      module.providers.get(wrapper.token) === wrapper ? module.providers : module.controllers;
    const instance = scoped
      ? await this.injector.loadPerContext(singleton, module, collection, scope, wrapper)
      : singleton;
    await this.injector.loadEnhancersPerContext(this.inquirer, scope, this.inquirer);
    return { instance: instance as object, scope };
  }

  enhancers(instance: object, scope?: ContextId): Enhancers {
    const { container, nest } = this;
    const { component, method, globals } = this.handler;
    const inquirer = scope && this.inquirer.id;
    const where = [instance, method as () => never, component.module.token, scope, inquirer] as const;
    const guards = new nest.GuardsContextCreator(container, globals).create(...where);
    const interceptors = new nest.InterceptorsContextCreator(container, globals).create(...where);
    const filters = new nest.ExternalExceptionFilterContext(container, globals).create(...where);
    const pipesCreator = new nest.PipesContextCreator(container, globals);
    const pipes = pipesCreator.create(...where);
    const context = (args: unknown[]): PrivateModules.ExecutionContextHost => {
      const host = new nest.ExecutionContextHost(args, instance.constructor as Type, method);
      host.setType(RABBIT_CONTEXT_TYPE);
      return host;
    };
    const guarding = new nest.GuardsConsumer();
    const intercepting = new nest.InterceptorsConsumer();
    return {
      context,
      canActivate: async (args) => guarding.tryActivate(guards, args, instance, method, RABBIT_CONTEXT_TYPE),
      intercept: async (args, next) =>
        intercepting.intercept(interceptors, args, instance, method, next, RABBIT_CONTEXT_TYPE),
      pipes: (own) => [
        ...pipes,
        ...pipesCreator.createConcreteContext<Pipe[], PipeTransform[]>(own, scope, inquirer),
      ],
      filter: (error, args) => filters.invokeCustomFilters(error, context(args)),
    };
  }

  /** The enhancer classes of the method, and the app-wide ones that are scoped. */
  private enhancerWrappers(): InstanceWrapper[] {
    const { component, name, enhancers, globals } = this.handler;
    const owner = component.type?.name;
    const classes = enhancers.filter((it): it is Type => typeof it === 'function');
    const own = classes.map((type) => {
      // Nest silently skips an enhancer class that it has not found while scanning the component's module.
      const wrapper = component.module.injectables.get(type);
      if (wrapper) return wrapper;
      throw invalidOptions(
        `Nest would skip ${type.name} on ${owner}.${name}. Provide ${owner} as a class, or pass an instance of ${type.name}.`,
      );
    });
    if (!globals) return own;
    const getters = [
      'getGlobalRequestGuards',
      'getGlobalRequestInterceptors',
      'getGlobalRequestPipes',
      'getGlobalRequestFilters',
    ] as const;
    requireMembers('ApplicationConfig', globals, getters);
    return [...own, ...getters.flatMap((getter): InstanceWrapper[] => globals[getter]())];
  }
}
