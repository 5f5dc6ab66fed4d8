import type { INestApplicationContext, ModuleMetadata, Type } from '@nestjs/common';
import type { ListenerOptions, RabbitModuleOptions, SendOptions } from 'nestjs-warren';
import type { Client, Handle } from '../contenders/contender.js';

/** How an app that uses one feature differs from the plain one. */
export interface Feature {
  moduleOptions?: Partial<RabbitModuleOptions>;
  imports?: ModuleMetadata['imports'];
  listenerOptions?: ListenerOptions;
  sendOptions?: SendOptions;
  listener?: (options: ListenerOptions, handle: Handle) => Type;
  client?: (app: INestApplicationContext) => Partial<Client>;
  boot?: (metadata: ModuleMetadata) => Promise<INestApplicationContext>;
}

/** For a listener whose handler does not send by itself. */
export const noSend = async (): Promise<void> => {};
