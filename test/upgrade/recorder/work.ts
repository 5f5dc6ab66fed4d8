// Runs on the release that is recorded. It leaves one of everything behind, and dies in a handler.
import 'reflect-metadata';
import { NestFactory } from '@nestjs/core';
import { connect } from 'amqplib';
import { setTimeout } from 'node:timers/promises';
import {
  GZipPostProcessor,
  RabbitAdmin,
  RabbitListenerRegistry,
  RabbitModule,
  RabbitTemplate,
  type RabbitModuleOptions,
} from 'nestjs-warren';
import { PostgresIdempotencyStore } from 'nestjs-warren/postgres';
import { RedisIdempotencyStore } from 'nestjs-warren/redis';
import { charges, headers, listeners, LONG_KEY, STORES, topology } from '../support/shop.js';

const [urls, connectionString, url] = process.argv.slice(2) as [string, string, string];
const channel = await (await connect(urls)).createChannel();
const settle = () => setTimeout(300);

async function boot(options: Partial<RabbitModuleOptions> = {}) {
  const imports = [RabbitModule.forRoot({ urls, ...options })];
  const app = await NestFactory.createApplicationContext({ module: class {}, imports }, { logger: false });
  await app.get(RabbitAdmin).declare(...topology);
  return { template: app.get(RabbitTemplate), registry: app.get(RabbitListenerRegistry) };
}

const stores = {
  postgres: new PostgresIdempotencyStore({ connectionString }),
  redis: new RedisIdempotencyStore({ url }),
};
for (const store of STORES) {
  const { template, registry } = await boot({ idempotencyStore: stores[store] });
  await registry.register(charges(store), () => ({ receipt: 'from the release' }));
  await template.convertSendAndReceive('', `charges.${store}`, { key: 'answered' });
  await template.convertAndSend('', `charges.${store}`, { key: LONG_KEY });
}

const { template, registry } = await boot();
const zipping = await boot({ template: { beforeSendPostProcessors: [new GZipPostProcessor()] } });
for (const listener of Object.values(listeners)) {
  await registry.register(listener, () => {
    if (listener.id === 'reports') process.kill(process.pid, 'SIGKILL');
    throw new Error(`${listener.id} are down`);
  });
}
for (const id of ['reminders', 'events', 'reports']) await registry.stop(id);

const send = (queue: string, messageId: string, options?: object) =>
  template.convertAndSend('shop', `${queue}.new`, { name: messageId }, { messageId, headers, ...options });
const pack = (from: RabbitTemplate, queue: string, name: string, count: number) =>
  from.convertAndSendAll(
    'shop',
    `${queue}.new`,
    Array.from({ length: count }, (_, index) => ({ name: `${name} ${index}` })),
    { pack: count },
  );

await send('orders', 'order', { correlationId: 'c-1', type: 'order.placed', expiration: 3_600_000 });
await settle();
await pack(zipping.template, 'orders', 'member', 1);
await send('payments', 'payment');
await settle();
await send('refunds', 'refund');
await pack(template, 'events', 'plain', 2);
await pack(zipping.template, 'events', 'zipped', 2);
await send('reports', 'report');
for (let deliveries = 0; deliveries < 2; deliveries++) {
  await settle();
  channel.reject((await channel.get('reports')) as any, true);
}

// The first delay's first wait ends a second after the crash. The others are still waiting then.
await send('reminders', 'between waits', { delay: 2000 });
await send('reminders', 'in a bucket', { delay: 3000 });
await send('emails', 'email');
await settle();
await registry.start('reports');
