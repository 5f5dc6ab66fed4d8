import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Exclude } from 'class-transformer';
import {
  BindingBuilder,
  Declare,
  isRabbitError,
  Queue,
  RabbitListener,
  RabbitModule,
  RabbitTemplate,
  RetryInterceptorBuilder,
  TopicExchange,
  type MessageContext,
} from 'nestjs-warren';
import { boot, expected, rabbit } from '../support.js';

class Order {
  id!: number;
}

it('sends, retries and receives an instance of a class', async () => {
  const handled = expected<{ order: Order; attempt: number }>();
  @Injectable()
  class Orders {
    constructor(readonly template: RabbitTemplate) {}

    @Declare()
    route() {
      return BindingBuilder.bind(new Queue('orders')).to(new TopicExchange('shop')).with('order.*');
    }

    @RabbitListener({
      queues: 'orders',
      retry: RetryInterceptorBuilder.stateful().backOffOptions(10, 1, 10).build(),
    })
    handle(order: Order, { attempt }: MessageContext) {
      if (attempt === 1) throw new Error('busy');
      handled.resolve({ order, attempt });
    }
  }
  const { app } = await boot({
    imports: [RabbitModule.forRootAsync({ useFactory: async () => ({ urls: process.env.RABBITMQ_URL }) })],
    providers: [Orders],
  });
  const { template } = app.get(Orders);

  await template.convertAndSend('shop', 'order.placed', { id: 1 });
  const error: unknown = await template.convertAndSend('shop', 'nowhere', {}).catch((it: unknown) => it);

  expect(await handled.promise).toEqual({ order: { id: 1 }, attempt: 2 });
  expect((await handled.promise).order).toBeInstanceOf(Order);
  expect(isRabbitError(error, 'UNROUTABLE')).toBe(true);
});

it("leaves out a field that the app's class-transformer excludes", async () => {
  class User {
    name = 'Ada';
    @Exclude() passwordHash = 'secret';
  }
  @Injectable()
  class Echo {
    @RabbitListener({ queues: new Queue('echo') })
    handle(body: string) {
      return { body };
    }
  }
  const { call } = await boot({ imports: [rabbit()], providers: [Echo] });

  expect(await call('echo', new User())).toEqual({ body: '{"name":"Ada"}' });
});
