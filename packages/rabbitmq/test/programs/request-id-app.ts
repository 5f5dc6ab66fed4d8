// The manual's request id recipe in an HTTP app. nestjs-cls requires Nest's ES modules, which jest cannot do on Node 20.
import 'reflect-metadata';
import { Controller, Inject, Logger, Module, Param, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ClsServiceManager } from 'nestjs-cls';
import { Queue, RabbitEvents, RabbitListener, RabbitTemplate, RetryInterceptorBuilder } from 'nestjs-warren';
import { MessagingModule, RequestIdLogger } from '../../../../docs/examples/request-id.js';
import { Inbox } from '../support/inbox.js';

const MODES = ['stateful', 'stateless'] as const;

// With two slots for three messages, some attempts are started by the end of another message's attempt.
const listener = (mode: (typeof MODES)[number]) =>
  RabbitListener({
    queues: new Queue(mode),
    concurrency: 2,
    retry: RetryInterceptorBuilder[mode]().maxAttempts(2).backOffOptions(10, 1, 10).build(),
  });

@Controller()
class Orders {
  constructor(@Inject(RabbitTemplate) private readonly rabbit: RabbitTemplate) {}

  @Post(':name')
  async place(@Param('name') name: string) {
    const messageIds = MODES.map((mode) => [mode, `${name}-${mode}`] as const);
    await Promise.all(
      messageIds.map(([queue, messageId]) => this.rabbit.convertAndSend('', queue, messageId, { messageId })),
    );
    return ClsServiceManager.getClsService().getId();
  }

  @listener('stateful')
  @listener('stateless')
  async charge(messageId: string) {
    await new Promise((resolve) => setTimeout(resolve, 20));
    new Logger('Orders').log(`message ${messageId}, charging`);
    throw new Error('declined');
  }
}

@Module({ imports: [MessagingModule], controllers: [Orders] })
class AppModule {}

const app = await NestFactory.create(AppModule, { logger: new RequestIdLogger() });
const parked = new Inbox();
app.get(RabbitEvents).on('parked', parked.push);
await app.listen(0, '127.0.0.1');

const post = async (name: string) =>
  (await fetch(`${await app.getUrl()}/${name}`, { method: 'POST' })).text();
const [a, b] = await Promise.all([post('a'), post('b'), app.get(Orders).place('outside')]);
await parked.take(6);
await app.close();
console.log(`ids ${JSON.stringify({ a, b })}`);
