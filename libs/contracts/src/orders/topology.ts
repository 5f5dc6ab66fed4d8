import { Injectable } from '@nestjs/common';
import {
  BindingBuilder,
  Declare,
  DirectExchange,
  Queue,
  QueueBuilder,
  TopicExchange,
  type Binding,
} from 'nestjs-warren';

export const ORDERS = {
  exchanges: { events: 'orders', deadLetters: 'orders.dlx' },
  keys: { placed: 'order.placed', settled: 'payment.settled', failed: 'payment.failed' },
  queues: {
    payment: 'order.payment',
    parkedPayment: 'order.payment.dlq',
    status: 'order.status',
    hold: 'order.hold',
  },
} as const;

const { exchanges, keys, queues } = ORDERS;

/** Both orders and payments declare this, so either may start first and still find a queue to send to. */
@Injectable()
export class OrderTopology {
  @Declare()
  events(): TopicExchange {
    return new TopicExchange(exchanges.events);
  }

  @Declare()
  deadLetters(): DirectExchange {
    return new DirectExchange(exchanges.deadLetters);
  }

  @Declare()
  payments(): Queue {
    return QueueBuilder.durable(queues.payment)
      .ttl(30_000)
      .maxLength(10_000)
      .deadLetterExchange(this.deadLetters())
      .deadLetterRoutingKey(keys.failed)
      .build();
  }

  @Declare()
  routes(): Binding[] {
    return [
      BindingBuilder.bind(this.payments()).to(this.events()).with(keys.placed),
      BindingBuilder.bind(new Queue(queues.status)).to(this.events()).with('payment.*'),
    ];
  }

  /** A payment that failed or expired is copied twice: one copy waits for a replay, the other tells orders. */
  @Declare()
  failedPayments(): Binding[] {
    return [queues.parkedPayment, queues.hold].map((name) =>
      BindingBuilder.bind(new Queue(name)).to(this.deadLetters()).with(keys.failed),
    );
  }
}
