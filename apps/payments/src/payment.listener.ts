import { Injectable } from '@nestjs/common';
import { RabbitListener, RetryInterceptorBuilder, SendTo, type MessageContext } from 'nestjs-warren';
import type { PostgresTransaction } from 'nestjs-warren/postgres';
import { OrderPlaced, ORDERS, type PaymentSettled } from '#contracts';
import { PaymentGateway } from './gateway/payment-gateway.js';
import { Ledger } from './ledger.js';

@Injectable()
export class PaymentListener {
  constructor(
    private readonly gateway: PaymentGateway,
    private readonly ledger: Ledger,
  ) {}

  /**
   * The ledger's row, the key and the result are committed together. After a crash before the commit this runs
   * again, and the gateway knows the key. After a crash past the commit, only the kept result is sent again.
   */
  @RabbitListener({
    queues: ORDERS.queues.payment,
    idempotent: { key: (order: OrderPlaced) => order.orderId },
    retry: RetryInterceptorBuilder.stateful().maxAttempts(3).backOffOptions(1000, 2, 10_000).build(),
  })
  @SendTo(ORDERS.exchanges.events, ORDERS.keys.settled)
  async charge(
    order: OrderPlaced,
    { transaction }: MessageContext<PostgresTransaction>,
  ): Promise<PaymentSettled> {
    const { orderId, amountInCents, card } = order;
    const result = await this.gateway.charge({ idempotencyKey: orderId, amountInCents, card });
    await this.ledger.record(transaction, { orderId, amountInCents, ...result });
    return { orderId, ...result };
  }
}
