import 'reflect-metadata';
import { afterEach } from '@jest/globals';
import type { ModuleMetadata } from '@nestjs/common';
import { Test, type TestingModule } from '@nestjs/testing';
import { RabbitModule, RabbitTemplate, type RabbitModuleOptions } from 'nestjs-warren';

const open: TestingModule[] = [];

afterEach(async () => {
  for (const app of open.splice(0)) await app.close();
});

export const rabbit = (options: Partial<RabbitModuleOptions> = {}) =>
  RabbitModule.forRoot({ urls: process.env.RABBITMQ_URL, ...options });

/** Boots an app, which is closed after the test. */
export async function boot(metadata: ModuleMetadata) {
  const app = await Test.createTestingModule(metadata).compile();
  app.useLogger(false);
  open.push(app);
  await app.init();
  const template = app.get(RabbitTemplate);
  const call = (queue: string, payload: unknown, headers?: Record<string, unknown>) =>
    template.convertSendAndReceive('', queue, payload, { headers });
  const close = () => open.splice(open.indexOf(app), 1)[0].close();
  return { app, template, call, close };
}

/** A promise for something that a handler will see. */
export function expected<T = void>() {
  let resolve!: (value: T) => void;
  const promise = new Promise<T>((settle) => (resolve = settle));
  return { promise, resolve };
}
