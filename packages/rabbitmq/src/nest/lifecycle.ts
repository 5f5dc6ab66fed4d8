import {
  Inject,
  Module,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
  type OnModuleInit,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { RabbitApplication } from './application.js';
import { placeHooks } from './internals.js';

/** Connects before any other hook and disconnects after all of them, so that every hook can send. */
@Module({})
export class RabbitConnectionsModule implements OnModuleInit, OnApplicationShutdown {
  constructor(
    @Inject(RabbitApplication) private readonly application: RabbitApplication,
    @Inject(ModulesContainer) modules: ModulesContainer,
  ) {
    placeHooks(modules, RabbitConnectionsModule, 'first');
  }

  onModuleInit(): Promise<void> {
    return this.application.connect();
  }

  onApplicationShutdown(): Promise<void> {
    return this.application.close();
  }
}

/** Starts listeners after every other hook and stops them before any, so that handlers find their providers open. */
@Module({})
export class RabbitListenersModule implements OnApplicationBootstrap, OnModuleDestroy {
  constructor(
    @Inject(RabbitApplication) private readonly application: RabbitApplication,
    @Inject(ModulesContainer) modules: ModulesContainer,
  ) {
    placeHooks(modules, RabbitListenersModule, 'last');
  }

  onApplicationBootstrap(): Promise<void> {
    return this.application.startListeners();
  }

  onModuleDestroy(): Promise<void> {
    return this.application.stopListeners();
  }
}
