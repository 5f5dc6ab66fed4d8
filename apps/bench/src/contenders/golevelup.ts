import { AmqpConnection, RabbitMQModule, RabbitRPC, RabbitSubscribe } from '@golevelup/nestjs-rabbitmq';
import { Injectable } from '@nestjs/common';
import type { Order } from '../work/orders.js';
import { INBOX } from '../work/work.js';
import { isTuned, peerPrefetch, type Client, type Handle, type Send, type Setup } from './contender.js';
import { bootApp } from './nest-app.js';

export async function connect(setup: Setup): Promise<Client> {
  const { url, handle, destination, load } = setup;
  const sendWith =
    (amqp: AmqpConnection): Send =>
    (order) =>
      amqp.publish('', destination, order);
  const listen = load === 'request' ? RabbitRPC : RabbitSubscribe;

  @Injectable()
  class OrderListener {
    private readonly send: Send;

    constructor(amqp: AmqpConnection) {
      this.send = sendWith(amqp);
    }

    @listen({ queue: INBOX, routingKey: INBOX, createQueueIfNotExists: false })
    onOrder(order: Order): Promise<unknown> {
      return (handle as Handle)(order, this.send);
    }
  }

  const rabbit = RabbitMQModule.forRoot({
    uri: url,
    defaultPublishOptions: { persistent: true },
    ...(isTuned(setup) && {
      prefetchCount: peerPrefetch(setup),
      connectionManagerOptions: { connectionOptions: { noDelay: true } },
    }),
  });
  const app = await bootApp({ imports: [rabbit], providers: handle ? [OrderListener] : [] });
  const amqp = app.get(AmqpConnection);
  return {
    send: sendWith(amqp),
    request: (payload) => amqp.request<Order>({ exchange: '', routingKey: INBOX, payload }),
    close: () => app.close(),
  };
}
