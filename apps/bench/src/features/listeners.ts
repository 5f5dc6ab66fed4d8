import {
  Injectable,
  Scope,
  UseFilters,
  UseGuards,
  UseInterceptors,
  UsePipes,
  type CanActivate,
  type ExceptionFilter,
  type NestInterceptor,
  type PipeTransform,
} from '@nestjs/common';
import { RabbitHandler, RabbitListener, SendTo, type ManualAckContext } from 'nestjs-warren';
import type { Order } from '../work/orders.js';
import { INBOX, OUTBOX } from '../work/work.js';
import { noSend, type Feature } from './feature.js';

/** The plain listener, with more decorators on its class. */
function decorated(...decorators: ClassDecorator[]): Feature {
  return {
    listener(options, handle) {
      @Injectable()
      class Decorated {
        @RabbitListener(options)
        onOrder(order: Order): Promise<unknown> {
          return handle(order, noSend);
        }
      }
      for (const decorate of decorators) decorate(Decorated);
      return Decorated;
    },
  };
}

const guard: CanActivate = { canActivate: () => true };
const interceptor: NestInterceptor = { intercept: (_context, next) => next.handle() };
const pipe: PipeTransform = { transform: (value: unknown) => value };
const filter: ExceptionFilter = { catch: (error: Error) => Promise.reject(error) };

export const enhancers = decorated(
  UseGuards(guard),
  UseInterceptors(interceptor),
  UsePipes(pipe),
  UseFilters(filter),
);

export const requestScope = decorated(Injectable({ scope: Scope.REQUEST }));

export const dispatch: Feature = {
  listener(options, handle) {
    @Injectable()
    @RabbitListener(options)
    class Dispatching {
      @RabbitHandler({ type: ['OrderCancelled', 'OrderShipped'] })
      @RabbitHandler({ key: 'refund.*' })
      onOther(): never {
        throw new Error('No such message is sent.');
      }

      @RabbitHandler({ key: `${INBOX}.#` })
      onOrder(order: Order): Promise<unknown> {
        return handle(order, noSend);
      }
    }
    return Dispatching;
  },
};

export const batchOf = (size: number): Feature => ({
  listener(options, handle) {
    @Injectable()
    class Batching {
      @RabbitListener({ ...options, batch: { size } })
      async onOrders(orders: Order[]): Promise<void> {
        await Promise.all(orders.map((order) => handle(order, noSend)));
      }
    }
    return Batching;
  },
});

export const manualAck: Feature = {
  listener(options, handle) {
    @Injectable()
    class Acking {
      @RabbitListener({ ...options, ackMode: 'manual' })
      async onOrder(order: Order, context: ManualAckContext): Promise<void> {
        await handle(order, noSend);
        context.ack();
      }
    }
    return Acking;
  },
};

export const sendTo: Feature = {
  listener(options, handle) {
    @Injectable()
    class Forwarding {
      @RabbitListener(options)
      @SendTo(OUTBOX)
      async onOrder(order: Order): Promise<Order> {
        await handle(order, noSend);
        return order;
      }
    }
    return Forwarding;
  },
};
