import 'reflect-metadata';
import type { INestApplication, Type } from '@nestjs/common';
import { Test, type TestingModuleBuilder } from '@nestjs/testing';
import { RABBIT_DRIVER } from 'nestjs-warren';
import type { RabbitTestKit } from 'nestjs-warren/testing';
import { ServiceConfig, setUpHttp } from '#service';

/** A sample that sees these variables and none of the real environment. */
export function sample(module: Type, variables: NodeJS.ProcessEnv = {}): TestingModuleBuilder {
  return Test.createTestingModule({ imports: [module] })
    .overrideProvider(ServiceConfig)
    .useValue(new ServiceConfig(variables));
}

export async function boot(builder: TestingModuleBuilder): Promise<INestApplication> {
  const app = (await builder.compile()).createNestApplication({ logger: false });
  setUpHttp(app, 'test');
  await app.listen(0, '127.0.0.1');
  return app;
}

export function bootOnKit(module: Type, kit: RabbitTestKit): Promise<INestApplication> {
  return boot(sample(module).overrideProvider(RABBIT_DRIVER).useValue(kit));
}
