import { Controller } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  ClientRMQ,
  Ctx,
  EventPattern,
  MessagePattern,
  Payload,
  Transport,
  type RmqContext,
  type RmqOptions,
} from '@nestjs/microservices';
import type { Channel, Message } from 'amqplib';
import { lastValueFrom } from 'rxjs';
import type { Order } from '../work/orders.js';
import { INBOX } from '../work/work.js';
import { peerPrefetch, type Client, type Handle, type Send, type Setup } from './contender.js';
import { QUIET, rootModule } from './nest-app.js';

export async function connect(setup: Setup): Promise<Client> {
  const { url, handle, destination, load } = setup;
  const options = {
    urls: [url],
    noAssert: true,
    persistent: true,
    prefetchCount: peerPrefetch(setup),
    socketOptions: { connectionOptions: { noDelay: true } },
  } satisfies RmqOptions['options'];
  const client = new ClientRMQ({ ...options, queue: destination });
  await client.connect();
  const send: Send = (order) => lastValueFrom(client.emit(destination, order));
  const listen = load === 'request' ? MessagePattern : EventPattern;

  @Controller()
  class OrderController {
    @listen(INBOX)
    async onOrder(@Payload() order: Order, @Ctx() context: RmqContext): Promise<unknown> {
      const reply = await (handle as Handle)(order, send);
      (context.getChannelRef() as Channel).ack(context.getMessage() as Message);
      return reply;
    }
  }

  const server =
    handle &&
    (await NestFactory.createMicroservice<RmqOptions>(rootModule({ controllers: [OrderController] }), {
      ...QUIET,
      transport: Transport.RMQ,
      options: { ...options, queue: INBOX, noAck: false },
    }));
  await server?.listen();
  return {
    send,
    request: (order) => lastValueFrom(client.send<Order>(INBOX, order)),
    async close() {
      await server?.close();
      await client.close();
    },
  };
}
