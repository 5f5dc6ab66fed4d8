import 'reflect-metadata';
import { afterEach } from '@jest/globals';
import type { ModuleMetadata } from '@nestjs/common';
import { Test, type TestingModule } from '@nestjs/testing';
import {
  RABBIT_DRIVER,
  RabbitAdmin,
  RabbitHealth,
  RabbitListenerRegistry,
  RabbitModule,
  RabbitTemplate,
  type RabbitModuleOptions,
} from 'nestjs-warren';
import type { RabbitTestKit } from 'nestjs-warren/testing';

/** Gives the function that boots an app on a kit, as a user's test would. The apps are closed after each test. */
export function useKitApps() {
  const apps: TestingModule[] = [];
  afterEach(async () => {
    for (const app of apps.splice(0)) await app.close();
  });
  return async (
    kit: RabbitTestKit,
    values: any[] = [],
    options: Partial<RabbitModuleOptions> = {},
    { imports = [] }: ModuleMetadata = {},
  ) => {
    const app = await Test.createTestingModule({
      imports: [RabbitModule.forRoot({ urls: undefined, ...options }), ...imports],
      providers: values.map((it, index) =>
        typeof it === 'function' ? it : { provide: `value ${index}`, useValue: it },
      ),
    })
      .overrideProvider(RABBIT_DRIVER)
      .useValue(kit)
      .compile();
    app.useLogger(false);
    await app.init();
    apps.push(app);
    return {
      app,
      template: app.get(RabbitTemplate),
      admin: app.get(RabbitAdmin),
      registry: app.get(RabbitListenerRegistry),
      health: app.get(RabbitHealth),
    };
  };
}
