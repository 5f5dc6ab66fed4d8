import { Injectable, Logger } from '@nestjs/common';
import { RabbitListener, RejectAndDontRequeueError, SendTo, type MessageContext } from 'nestjs-warren';
import { NOTIFICATIONS, OrderPlaced, ORDERS, PaymentSettled, type Notice } from '#contracts';
import { OrdersRepository } from './orders.repository.js';

/** These handlers need no idempotency store: run twice, each writes and returns the same. */
@Injectable()
export class PaymentEventsListener {
  private readonly logger = new Logger(PaymentEventsListener.name);

  constructor(private readonly orders: OrdersRepository) {}

  @RabbitListener({ queues: ORDERS.queues.status })
  @SendTo(NOTIFICATIONS.exchanges.everyChannel, '')
  async settle({ orderId, outcome }: PaymentSettled): Promise<Notice | undefined> {
    const order = await this.orders.settle(orderId, outcome);
    if (!order) throw new RejectAndDontRequeueError(`There is no order ${orderId}.`);
    if (outcome !== 'paid') return undefined;
    return { id: `confirmed:${orderId}`, customer: order.customer, text: `Order ${orderId} is confirmed.` };
  }

  @RabbitListener({ queues: ORDERS.queues.hold })
  hold({ orderId }: OrderPlaced, { deadLetter }: MessageContext): Promise<void> {
    this.logger.warn(`The payment of order ${orderId} is parked: ${JSON.stringify(deadLetter?.reason)}`);
    return this.orders.hold(orderId);
  }
}
