import { jest } from '@jest/globals';

// golevelup is CommonJS and Nest 12 is ESM. Node can require that, but jest cannot before Node 24.9,
// so each `require` of Nest is answered with the real module, imported here.
const NEST_MODULES = [
  '@nestjs/common',
  '@nestjs/common/constants',
  '@nestjs/core',
  '@nestjs/core/helpers/external-context-creator',
  '@nestjs/core/injector/constants',
];
for (const name of NEST_MODULES) {
  const loaded = await import(name);
  jest.doMock(name, () => loaded);
}

export const { AmqpConnection, RabbitMQModule, RabbitRPC, RabbitSubscribe } =
  await import('@golevelup/nestjs-rabbitmq');
