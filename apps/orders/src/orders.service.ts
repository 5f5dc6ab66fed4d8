import {
  Injectable,
  Logger,
  ServiceUnavailableException,
  UnprocessableEntityException,
} from '@nestjs/common';
import { isRabbitError, RabbitTemplate } from 'nestjs-warren';
import { ORDERS, type OrderPlaced } from '#contracts';
import type { Order, OrderRequest } from './order.js';
import { OrdersRepository } from './orders.repository.js';

@Injectable()
export class OrdersService {
  private readonly logger = new Logger(OrdersService.name);

  constructor(
    private readonly orders: OrdersRepository,
    private readonly rabbit: RabbitTemplate,
  ) {}

  /** Resolves once the order is stored and the broker has confirmed its message. */
  async place(request: OrderRequest, idempotencyKey?: string): Promise<Order> {
    const order = await this.orders.addOnce(request, idempotencyKey);
    if (!order) {
      throw new UnprocessableEntityException(
        'This Idempotency-Key belongs to a different order. Use a new key.',
      );
    }
    // A repeat sends again, since the first request may have died just here. Payments drops a duplicate.
    if (order.status === 'pending') await this.announce(order);
    return order;
  }

  private async announce({ id, amountInCents, card }: Order): Promise<void> {
    const event: OrderPlaced = { orderId: id, amountInCents, card };
    try {
      await this.rabbit.convertAndSend(ORDERS.exchanges.events, ORDERS.keys.placed, event, { messageId: id });
    } catch (error) {
      if (!isRabbitError(error)) throw error;
      this.logger.error(`Order ${id} was not confirmed. ${error.message}`);
      throw new ServiceUnavailableException(
        'The order was not confirmed, but may still go through. Repeat it with the same Idempotency-Key.',
      );
    }
  }
}
