// A boot in an installation that lacks something. Each test loads Nest and the package afresh.
import { afterEach, expect, it, jest } from '@jest/globals';

const cleanups: (() => unknown)[] = [];
afterEach(async () => {
  for (const cleanup of cleanups.splice(0)) await cleanup();
  jest.resetModules();
});

function breakModule(name: string, message: string) {
  jest.unstable_mockModule(name, () => {
    throw Object.assign(new Error(message), { code: 'MODULE_NOT_FOUND' });
  });
  cleanups.push(() => jest.unstable_unmockModule(name));
}

/** Boots one listener. `harm` runs once Nest itself has loaded what it needs. */
async function boot({ guarded = false, harm = () => {} }: { guarded?: boolean; harm?: () => unknown }) {
  const { UseGuards } = await import('@nestjs/common');
  const { Test } = await import('@nestjs/testing');
  await harm();
  const { Queue, RABBIT_DRIVER, RabbitListener, RabbitModule } = await import('nestjs-warren');
  const { RabbitTestKit } = await import('nestjs-warren/testing');
  class Listener {
    @RabbitListener({ queues: new Queue('work') })
    handle() {}
  }
  if (guarded) UseGuards({ canActivate: () => true })(Listener);
  const imports = [RabbitModule.forRoot({ urls: process.env.RABBITMQ_URL ?? 'amqp://127.0.0.1' })];
  const app = await Test.createTestingModule({ imports, providers: [Listener] })
    .overrideProvider(RABBIT_DRIVER)
    .useValue(new RabbitTestKit())
    .compile();
  await app.init();
  await app.close();
  return 'booted';
}

it('fails the boot if class-validator is installed but does not load', async () => {
  breakModule(
    'class-validator',
    "Cannot find module 'validator'\nRequire stack:\n- class-validator/index.js",
  );

  await expect(boot({})).rejects.toThrow(/class-validator is installed but fails to load.*'validator'/);
});

it("needs Nest's private modules only for enhancers, and then names the one that is gone", async () => {
  const name = '@nestjs/core/guards/guards-consumer.js';
  const harm = () => breakModule(name, `Cannot find module '${name}'`);

  expect(await boot({ harm })).toBe('booted');
  await expect(boot({ guarded: true })).rejects.toThrow(/@nestjs\/core lacks a module.*guards-consumer/);
});

it('names a private member of Nest that is gone', async () => {
  const harm = async () => {
    const { GuardsConsumer } = await import('@nestjs/core/guards/guards-consumer.js');
    Reflect.deleteProperty(GuardsConsumer.prototype, 'tryActivate');
  };

  await expect(boot({ guarded: true, harm })).rejects.toThrow('lacks GuardsConsumer.tryActivate');
});
