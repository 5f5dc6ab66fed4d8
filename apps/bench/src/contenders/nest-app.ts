import 'reflect-metadata';
import {
  Module,
  type DynamicModule,
  type INestApplicationContext,
  type ModuleMetadata,
} from '@nestjs/common';
import { NestFactory } from '@nestjs/core';

export const QUIET = { logger: false, abortOnError: false } as const;

@Module({})
class BenchModule {}

export const rootModule = (metadata: ModuleMetadata): DynamicModule => ({ module: BenchModule, ...metadata });

export function bootApp(metadata: ModuleMetadata): Promise<INestApplicationContext> {
  return NestFactory.createApplicationContext(rootModule(metadata), QUIET);
}
