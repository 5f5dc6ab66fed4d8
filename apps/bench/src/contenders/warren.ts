import { Injectable, type Type } from '@nestjs/common';
import { Queue, RabbitListener, RabbitModule, RabbitTemplate, type ListenerOptions } from 'nestjs-warren';
import type { Feature } from '../features/feature.js';
import { FEATURES } from '../features/index.js';
import { inboxOptions } from '../work/inbox-options.js';
import { headersOf, type Order } from '../work/orders.js';
import { INBOX } from '../work/work.js';
import { isTuned, type Client, type Handle, type Send, type Setup } from './contender.js';
import { bootApp } from './nest-app.js';

export async function connect(setup: Setup): Promise<Client> {
  const { url, handle, destination, window, load, group, encoding } = setup;
  const feature: Feature = setup.feature ? await FEATURES[setup.feature](setup) : {};
  const headers = headersOf(setup.body);
  const sendOptions = headers || feature.sendOptions ? { headers, ...feature.sendOptions } : undefined;
  const sendAllOptions = { ...sendOptions, pack: encoding === 'packed' ? group : undefined };
  const sendWith =
    (rabbit: RabbitTemplate): Send =>
    (order) =>
      rabbit.convertAndSend('', destination, order, sendOptions);

  const options: ListenerOptions = {
    queues: new Queue(INBOX, inboxOptions(setup)),
    ...(isTuned(setup) && { concurrency: window, prefetch: window }),
    ...(load === 'ordered' && { ordered: { key: ({ customerId }: Order) => customerId } }),
    ...feature.listenerOptions,
  };
  const app = await (feature.boot ?? bootApp)({
    imports: [RabbitModule.forRoot({ urls: url, ...feature.moduleOptions }), ...(feature.imports ?? [])],
    providers: handle
      ? [feature.listener?.(options, handle) ?? plainListener(options, handle, sendWith)]
      : [],
  });

  const rabbit = app.get(RabbitTemplate);
  return {
    send: sendWith(rabbit),
    request: (order) => rabbit.convertSendAndReceive<Order>('', INBOX, order),
    sendAll: (orders) => rabbit.convertAndSendAll('', destination, orders, sendAllOptions),
    ...feature.client?.(app),
    close: () => app.close(),
  };
}

function plainListener(
  options: ListenerOptions,
  handle: Handle,
  sendWith: (rabbit: RabbitTemplate) => Send,
): Type {
  @Injectable()
  class OrderListener {
    private readonly send: Send;

    constructor(rabbit: RabbitTemplate) {
      this.send = sendWith(rabbit);
    }

    @RabbitListener(options)
    onOrder(order: Order): Promise<unknown> {
      return handle(order, this.send);
    }
  }
  return OrderListener;
}
